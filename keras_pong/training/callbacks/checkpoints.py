"""Saving and restoring a run's checkpoint and model."""

import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_pong import system
from keras_pong.errors import SettingError
from keras_pong.learners.run_config import RESUME_SETTINGS
from keras_pong.storage import checkpoint, config_file, files, model_file
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.callbacks.open_files import tolerate_open_file
from keras_pong.training.trainer import Callback, Trainer


class SignalReceived(Exception):
    """A signal asked the run to save and stop."""


class CheckpointCallback(Callback):
    """Saves at the start, every `save_seconds`, and at the end. Stops when `signals` has one."""

    def __init__(
        self, directory: RunDirectory, metadata: config_file.RunMetadata, signals: list[int]
    ) -> None:
        self.directory, self.metadata, self.signals = directory, metadata, signals
        self.saved_step: int | None = None
        self._save_time, self._saved_best_evaluation = -math.inf, -math.inf

    def on_training_start(self, trainer: Trainer) -> None:
        self.save(trainer)

    def on_step(self, trainer: Trainer) -> None:
        if self.signals:
            raise SignalReceived
        is_due = time.monotonic() - self._save_time > trainer.config.save_seconds
        # After a new best evaluation too, or a resumed run could replace that model with a worse.
        if is_due or trainer.best_evaluation > self._saved_best_evaluation:
            self._save_time, self._saved_best_evaluation = time.monotonic(), trainer.best_evaluation
            with tolerate_open_file(trainer):
                self.save(trainer)

    def on_evaluation_step(self, trainer: Trainer) -> None:
        self.on_step(trainer)

    def on_training_end(self, trainer: Trainer) -> None:
        self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        """If any file cannot be written, the directory stays as it was."""
        directory, step, model = self.directory, trainer.step_count, trainer.learner.model
        trainer.learner.check_weights()
        state = self._get_state(trainer)
        writers: dict[Path, Callable[[Path], Any]] = {
            directory.checkpoint_path: lambda path: checkpoint.write_checkpoint(path, state),
            directory.model_path: lambda path: model_file.write_model(path, model, step),
        }
        if self.saved_step is None:  # with any changes that a resume made
            text = config_file.format_config(trainer.config, self.metadata).encode()
            writers[directory.config_path] = lambda path: path.write_bytes(text)
        files.write_together(writers)
        if self.saved_step is None and trainer.step_count < trainer.config.steps:
            directory.result_path.unlink(missing_ok=True)
        self.saved_step, self._saved_best_evaluation = step, trainer.best_evaluation
        trainer.notify_callbacks("on_save", trainer)
        self._save_time = time.monotonic()

    def restore(self, trainer: Trainer) -> None:
        path, template = self.directory.checkpoint_path, self._get_state(trainer)
        # An untrusted file can then allocate no more memory than its settings were checked for.
        max_bytes = 2 * checkpoint.count_bytes(template) + 1e6
        if self.metadata.custom_learner:  # whose state can have any size and structure
            max_bytes += system.get_available_memory()
            template["learner"] = {"variables": template["learner"]["variables"]}
        state = checkpoint.read_checkpoint(self.directory.check_contained(path), max_bytes)
        if isinstance(state.get("settings"), str):
            self._check_settings(trainer, json.loads(state["settings"]))
        if key := checkpoint.find_mismatch(state, template):
            raise checkpoint.DamagedCheckpointError(
                f"{path} is damaged, or does not fit this learner and network: its {key} differs"
            )
        trainer.set_state(state)

    def _get_state(self, trainer: Trainer) -> dict[str, Any]:
        settings = trainer.config.model_dump_json(exclude=set(RESUME_SETTINGS))
        return {"settings": settings, **trainer.get_state()}

    def _check_settings(self, trainer: Trainer, saved: dict[str, Any]) -> None:
        config = trainer.config
        # A setting that the checkpoint predates had its field's default.
        defaults = (
            type(config).model_construct().model_dump(mode="json", exclude=set(RESUME_SETTINGS))
        )
        current = config.model_dump(mode="json")
        for name, value in (defaults | saved).items():
            if current.get(name) != value:
                template = (
                    "{path} was edited: the run was trained with {field} {value}. Undo the edit, "
                    "or start a new run from it with {config}"
                )
                raise SettingError(name, value, template, path=self.directory.config_path)
