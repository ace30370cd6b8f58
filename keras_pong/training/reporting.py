"""Optional callbacks that report on a run: a figure, TensorBoard, warnings, a user's function."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from keras_pong.config.metrics import Row
from keras_pong.extras import require_extra
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.trainer import Callback, Trainer

MIN_REDRAW_SECONDS = 20


class RedrawCallback(Callback):
    """Calls `draw` at a save that follows new rows, and when the run ends."""

    def __init__(self, draw: Callable[[RunDirectory], Any]) -> None:
        self.draw, self._is_stale = draw, False

    def on_open(self, directory: RunDirectory) -> None:
        self.directory, self._draw_time = directory, time.monotonic()

    def on_training_start(self, trainer: Trainer) -> None:
        self._is_stale = bool(trainer.rows)

    def on_log(self, trainer: Trainer, row: Row) -> None:
        self._is_stale = True

    def on_save(self, trainer: Trainer) -> None:
        interval = min(MIN_REDRAW_SECONDS, trainer.config.save_seconds)
        if time.monotonic() - self._draw_time >= interval:
            self.on_close()

    def on_close(self) -> None:
        if self._is_stale:
            with suppress(PermissionError):  # an image viewer has the file open, on Windows
                self.draw(self.directory)
                self._is_stale, self._draw_time = False, time.monotonic()


class TensorBoardCallback(Callback):
    """Writes every row as scalars, with TensorBoard's own writer, which needs no backend."""

    def __init__(self) -> None:
        require_extra("tensorboard", "tensorboard")
        self._file: Any = None

    def on_open(self, directory: RunDirectory) -> None:
        self.path = directory.tensorboard_path

    def on_training_start(self, trainer: Trainer) -> None:
        """The log is rebuilt from the rows, so that a resumed run shows no step twice."""
        self.path.mkdir(exist_ok=True)
        for path in self.path.glob("events.out.tfevents.*"):
            path.unlink()
        self._file = (self.path / f"events.out.tfevents.{time.time():.0f}").open("xb")
        self._write_event(file_version="brain.Event:2")
        for row in trainer.rows:
            self.on_log(trainer, row)

    def on_log(self, trainer: Trainer, row: Row) -> None:
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "step"]
        self._write_event(step=int(row["step"]), summary={"value": values})

    def on_close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _write_event(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        RecordWriter(self._file).write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()


class WarningCallback(Callback):
    """Reports each problem that does not stop the run as a Python warning."""

    def on_warning(self, message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=1)


class RowCallback(Callback):
    """Passes each row to `function`, and stops the run if it returns True."""

    def __init__(self, function: Callable[[Row], bool | None]) -> None:
        self.function = function

    def on_log(self, trainer: Trainer, row: Row) -> None:
        answer: Any = self.function(dict(row))
        trainer.should_stop |= answer is True or answer is np.True_
