"""Starting and resuming runs. Whatever can be validated without a backend is validated first."""

from __future__ import annotations  # Keras is not imported with this module

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_pong import backend, system
from keras_pong.envs.registry import resolve_env_name
from keras_pong.envs.vector_env import VectorEnv
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.run_config import RESUME_SETTINGS, RunConfig, drop_target
from keras_pong.storage import checkpoint, config_file, files, model_file
from keras_pong.storage.config_file import RunMetadata
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import custom_learner, memory
from keras_pong.training.result import Result
from keras_pong.training.signals import defer_signals
from keras_pong.training.trainer import Callback, make_training_env

if TYPE_CHECKING:
    import keras

    from keras_pong.core.networks import CustomEncoder
    from keras_pong.learners.base import Learner

_LARGE_NETWORKS = ("paper", "nature", "custom")


def start_run(
    config: RunConfig,
    out: str | Path | None,
    callbacks: Sequence[Callback] = (),
    encoder: CustomEncoder | None = None,
    learner_class: type[Learner] | None = None,
) -> Result:
    """Train a new run in `out`. `learner_class` is a user's class, or None for the built-in one."""
    start_time = time.monotonic()
    if encoder is not None:
        config = config.changed(network="custom")
    config = custom_learner.adapt_config(config, learner_class)
    if config.init_from is not None:
        RunDirectory.find(config.init_from).read_model_status()
    elif config.network == "custom" and encoder is None:
        template = "{field} custom needs keras_pong.train(config, network=...) in Python"
        raise SettingError("network", "custom", template)
    if out is not None:
        RunDirectory(out).check_empty()
    memory.check_memory(config)
    description = custom_learner.describe_learner(config, learner_class)
    metadata = RunMetadata(versions=config_file.get_versions(), custom_learner=description)
    # An exception inside TensorFlow's import can crash it.
    with defer_signals() as signals, ExitStack() as stack:
        for callback in callbacks:
            callback.on_launch()
        # Before the backend starts, so that emulators are seeded during its import.
        env = stack.enter_context(closing(make_training_env(config, 0)))
        start_backend_for(config)
        from keras_pong.training import model_builder

        learner_class = custom_learner.resolve_class(config, learner_class)
        build = model_builder.load_initial_model if config.init_from else model_builder.build_model
        learner = model_builder.build_learner(
            config, learner_class, build(config, learner_class, encoder)
        )
        directory = RunDirectory.create(config, out)
        with directory.lock():
            directory.check_empty()  # again, now that no other process can be starting here
            files.write_text(directory.config_path, config_file.format_config(config, metadata))
            result = _train(
                lambda: learner, env, directory, metadata, callbacks, signals, start_time
            )
    return dataclasses.replace(result, signal=next(iter(signals), None))


def find_resumable_run(name: str | Path) -> RunDirectory:
    directory = RunDirectory.find(name)
    if directory.is_shipped:
        template = (
            "{value} is a shipped agent, which has no checkpoint to resume; start a new run from "
            "its weights with {init_from}"
        )
        raise SettingError("resume", name, template)
    has_trained = directory.model_path.exists() or directory.metrics_path.exists()
    if has_trained and not directory.checkpoint_path.exists():
        template = "cannot resume: {path} is missing; {init_from} starts a new run from the weights"
        raise SettingError("resume", name, template, path=directory.checkpoint_path)
    return directory


def get_resumed_config(
    directory: RunDirectory,
    overrides: Mapping[str, Any],
    learner_class: type[Learner] | None = None,
) -> RunConfig:
    """A run's saved settings. `overrides` may repeat them, or change those in `RESUME_SETTINGS`."""
    saved = custom_learner.restore_config(directory, learner_class)

    def apply(**values: Any) -> RunConfig:
        return type(saved)(**saved.model_dump() | drop_target(values))

    for name, value in overrides.items():
        if name == "env":
            is_equal = value == saved.env or resolve_env_name(value)["env"] == saved.env
        elif name == "preset":
            is_equal = value == saved.preset
        else:
            is_equal = name in RESUME_SETTINGS or apply(**{name: value}) == saved
        if not is_equal:
            names = ", ".join(f"{{{name}}}" for name in RESUME_SETTINGS)
            template = "{field} {value} conflicts with the run's {saved}; on resume only "
            raise SettingError(
                name, value, f"{template}{names} may change", saved=getattr(saved, name)
            )
    config = apply(**{name: overrides[name] for name in RESUME_SETTINGS if name in overrides})
    if config.steps < saved.steps:
        template = "{field} can only extend the run's budget of {budget:,}"
        raise SettingError("steps", config.steps, template, budget=saved.steps)
    return config


def resume_run(
    config: RunConfig,
    directory: RunDirectory,
    callbacks: Sequence[Callback] = (),
    learner_class: type[Learner] | None = None,
) -> Result:
    """`config` comes from `get_resumed_config`."""
    start_time = time.monotonic()
    memory.check_memory(config)

    def build_learner() -> Learner:
        start_backend_for(config)
        from keras_pong.training import model_builder

        resolved_class = custom_learner.resolve_class(config, learner_class)
        has_checkpoint = directory.checkpoint_path.exists()
        model: keras.Model
        if config.init_from and not has_checkpoint:
            raise PongError(f"{directory.path} was stopped before its first save; start it again")
        if config.network == "custom":
            model = model_file.read_model(directory.get_model_path())
        else:
            model = model_builder.build_model(config, resolved_class)
        return model_builder.build_learner(config, resolved_class, model)

    with defer_signals() as signals, directory.lock():
        metadata = _update_metadata(directory, config, learner_class)
        for callback in callbacks:
            callback.on_launch()
        start_step = checkpoint.read_step(directory.check_contained(directory.checkpoint_path))
        with closing(make_training_env(config, start_step or 0)) as env:
            result = _train(build_learner, env, directory, metadata, callbacks, signals, start_time)
    return dataclasses.replace(result, signal=next(iter(signals), None))


def start_backend_for(config: RunConfig) -> None:
    """Two operations run at a time. Only a large network gains from splitting each one."""
    is_large = config.network in _LARGE_NETWORKS
    backend.start_backend(config.backend, max(system.get_core_count() // 2, 1) if is_large else 1)


def _update_metadata(
    directory: RunDirectory, config: RunConfig, learner_class: type[Learner] | None
) -> RunMetadata:
    """The recorded versions are kept. Others are added only if they will train the run."""
    metadata, result = directory.read_metadata(), directory.read_result()
    saved = directory.read_config()
    is_unchanged = (config.steps, config.target) == (saved.steps, saved.target)
    if result.get("outcome") == "finished" and is_unchanged:
        return metadata
    versions, changes = config_file.get_versions(), dict[str, Any]()
    if versions not in (metadata.versions, *metadata.resumed_versions):
        changes["resumed_versions"] = (*metadata.resumed_versions, versions)
    current = custom_learner.describe_learner(config, learner_class)
    if current and metadata.custom_learner:
        hashes = dict.fromkeys(metadata.custom_learner.code_hashes + current.code_hashes)
        changes["custom_learner"] = current.model_copy(update={"code_hashes": tuple(hashes)})
    return metadata.model_copy(update=changes)


def _train(
    build_learner: Callable[[], Learner],
    env: VectorEnv,
    directory: RunDirectory,
    metadata: RunMetadata,
    callbacks: Sequence[Callback],
    signals: list[int],
    start_time: float,
) -> Result:
    with ExitStack() as stack:
        for callback in callbacks:
            callback.on_open(directory)
            stack.callback(callback.on_close)
        learner = build_learner()
        from keras_pong.training.run import train_in_directory

        return train_in_directory(learner, env, directory, metadata, callbacks, signals, start_time)
