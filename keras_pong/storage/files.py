"""Atomic writes, which a kill or a full disk cannot leave half done, and reading text."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from keras_pong.errors import PongError

PARTIAL_PREFIX = ".partial-"
REPLACE_TIMEOUT_SECONDS = 2.0


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` in one step on success."""
    with _stage(path) as partial, _attribute_errors(path):
        yield partial
        _flush(partial)
        _replace(partial, path)


def write_together(writers: Mapping[Path, Callable[[Path], Any]]) -> None:
    """`atomic_write` for several paths. None is replaced until every writer has succeeded."""
    with ExitStack() as stack:
        partials = {path: stack.enter_context(_stage(path)) for path in writers}
        for path, write in writers.items():
            with _attribute_errors(path):
                write(partials[path])
                _flush(partials[path])
        for path, partial in partials.items():
            with _attribute_errors(path):
                _replace(partial, path)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PongError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise PongError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def _stage(path: Path) -> Iterator[Path]:
    partial = path.with_name(PARTIAL_PREFIX + path.name)
    partial.unlink(missing_ok=True)  # a leftover could be a link to another file
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _attribute_errors(path: Path) -> Iterator[None]:
    """A failed write names no file, or only the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _replace(source: Path, destination: Path) -> None:
    """Windows refuses to replace a file while another process has it open, so this retries."""
    deadline = time.monotonic() + REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            source.replace(destination)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
