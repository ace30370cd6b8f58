"""Continuing a run while another program has one of its files open."""

from collections.abc import Iterator
from contextlib import contextmanager

from keras_pong.training.trainer import Trainer


@contextmanager
def tolerate_open_file(trainer: Trainer) -> Iterator[None]:
    """Continue if a file cannot be replaced, as on Windows while another program has it open."""
    try:
        yield
    except PermissionError as error:
        message = (
            f"{error.filename} was not updated ({error.strerror}). Close any program using it."
        )
        trainer.notify_callbacks("on_warning", message)
