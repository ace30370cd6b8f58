"""Keeping a command running when its standard output or error is closed."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

# The reader has exited (EINVAL on Windows), or the terminal has hung up.
_CLOSED_ERRORS = (errno.EPIPE, errno.EINVAL, errno.EIO, errno.EBADF)


@contextmanager
def protect_standard_streams() -> Iterator[None]:
    """Discard output that has no reader, and escape characters that the locale cannot encode."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # 0, 1 or 2 was closed, and a run's file must not be opened in its place
    os.close(descriptor)
    with redirect_stdout(_Stream(sys.stdout, 1)), redirect_stderr(_Stream(sys.stderr, 2)):
        try:
            yield
        finally:
            with suppress(OSError):
                sys.stdout.flush()


class _Stream:
    def __init__(self, stream: Any, descriptor: int) -> None:
        self._stream = stream or os.fdopen(descriptor, "w", closefd=False)
        if isinstance(self._stream, io.TextIOWrapper):
            self._stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        self._call(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._call(self._stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _call(self, method: Callable[..., Any], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            if error.errno not in _CLOSED_ERRORS:
                raise
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, self._stream.fileno())
            os.close(null)
