"""Logging a run's metrics to metrics.csv."""

import math

from keras_pong.config.metrics import Row
from keras_pong.errors import PongError
from keras_pong.storage import metrics_file
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.callbacks.open_files import tolerate_open_file
from keras_pong.training.trainer import Callback, Trainer


class LoggingCallback(Callback):
    """Adds a row to metrics.csv every `log_every` steps, at each evaluation, and at the end."""

    def __init__(self, directory: RunDirectory) -> None:
        self.path = directory.metrics_path
        self._column_names: list[str] = []  # of the file; empty if it needs to be rewritten

    def on_step(self, trainer: Trainer) -> None:
        config = trainer.config
        if trainer.step_count < config.steps and (
            trainer.is_interval_due(config.log_every)
            or trainer.is_interval_due(config.evaluate_every)
        ):
            self._log_row(trainer)
        trainer.should_stop |= trainer.is_target_reached()

    def on_training_end(self, trainer: Trainer) -> None:
        if trainer.is_interval_due(1):
            self._log_row(trainer)

    def on_save(self, trainer: Trainer) -> None:
        """Rewriting drops the rows after a resumed checkpoint, and undoes any edit."""
        with tolerate_open_file(trainer):
            self._rewrite(trainer.rows)

    def _log_row(self, trainer: Trainer) -> None:
        row = {"step": trainer.step_count, "seconds": round(trainer.elapsed_seconds, 2)}
        row |= trainer.episode_tracker.pop_row()
        reserved_names = {*row, "score", "evaluation", *trainer.episode_tracker.env_spec.metrics}
        for name, value in trainer.learner.get_metrics().items():
            metrics_file.check_column_name(name)
            if name in reserved_names:
                raise PongError(f"the metric name {name!r} is a built-in column; choose another")
            if math.isfinite(value):
                row[name] = value if isinstance(value, int) else float(value)
        if trainer.evaluation and (score := trainer.evaluation.primary_metric) is not None:
            row["evaluation"] = score
        trainer.rows.append(row)
        with tolerate_open_file(trainer):
            self._write_last_row(trainer.rows)
        trainer.notify_callbacks("on_log", trainer, dict(row))

    def _write_last_row(self, rows: list[Row]) -> None:
        """Append it, or rewrite the file if that lacks an earlier row or one of its columns."""
        names, self._column_names = self._column_names, []
        if rows[-1].keys() <= set(names):
            metrics_file.append_row(self.path, rows[-1], names)
            self._column_names = names
        else:
            self._rewrite(rows)

    def _rewrite(self, rows: list[Row]) -> None:
        metrics_file.write_rows(self.path, rows)
        self._column_names = metrics_file.get_column_names(rows)
