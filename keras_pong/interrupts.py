"""Ctrl-C while a command is importing libraries. Only the standard library is imported here."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PROGRAM_NAMES = ("keras-pong", "train_dqn", "train_pg")


def is_command_line() -> bool:
    """Whether this process was started as one of the package's own programs."""
    is_module = "-m keras_pong " in " ".join([*sys.orig_argv, ""])
    return is_module or any(Path(program).stem in _PROGRAM_NAMES for program in sys.argv[:1])


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """In a command, make Ctrl-C exit at once with status 130 and no traceback.

    `KeyboardInterrupt` cannot be caught instead: extension modules turn it into `ImportError`.
    """
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_default and is_command_line() and threading.current_thread().name == "MainThread"):
        yield
        return
    with ExitStack() as stack:
        descriptor = -1
        with suppress(OSError):  # stderr may be closed
            descriptor = os.dup(2)  # a copy, because it is muted while the backend loads
            stack.callback(os.close, descriptor)
        signal.signal(signal.SIGINT, lambda number, _: _exit_process(number, descriptor))
        stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        yield


def _exit_process(signal_number: int, descriptor: int) -> None:
    with suppress(OSError):
        os.write(descriptor, b"Interrupted.\n")
    os._exit(128 + signal_number)
