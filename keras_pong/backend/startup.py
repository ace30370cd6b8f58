"""Importing Keras. That takes seconds, so it is deferred until the input has been validated."""

import functools
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from keras_pong.backend.isolation import preserve_random_state
from keras_pong.errors import SettingError
from keras_pong.extras import require_extra
from keras_pong.system import scope_environment

DEFAULT_BACKEND = "tensorflow"
BACKENDS = (DEFAULT_BACKEND, "jax")
# Read once, while a backend initializes. The caller's own values take precedence.
_ENVIRONMENT_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_NUM_INTEROP_THREADS": "2",  # for example, a network and its target network
    "TF_ENABLE_ONEDNN_OPTS": "1",  # off by default on many Linux laptops, and much faster
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # lets several processes share a GPU
    "JAX_DEFAULT_MATMUL_PRECISION": "float32",  # on a GPU, the default has a 10-bit mantissa
}
_is_started = False


def start_backend(name: str | None = None, thread_count: int = 1) -> None:
    """Import Keras on the backend `name`, without start-up messages. Call before importing Keras.

    None means the backend that is already loaded, or else TensorFlow. `thread_count` is the
    intra-operation thread count, which only the first call in a process can set.
    """
    global _is_started
    with preserve_random_state():
        loaded = sys.modules["keras"].backend.backend() if "keras" in sys.modules else None
        name = name or (loaded if loaded in BACKENDS else DEFAULT_BACKEND)
        if loaded not in (None, name):
            template = (
                "{field} is {value!r}, but Keras is already imported on {loaded!r}; restart "
                "Python, and set KERAS_BACKEND={value} before anything imports Keras"
            )
            raise SettingError("backend", name, template, loaded=loaded)
        if _is_started:
            return
        if name != DEFAULT_BACKEND:
            require_extra(name, name)
        defaults = _ENVIRONMENT_DEFAULTS | {"TF_NUM_INTRAOP_THREADS": str(thread_count)}
        with scope_environment({**defaults, **os.environ, "KERAS_BACKEND": name}), _mute_stderr():
            importlib.import_module("keras")
            get_implementation().initialize()
        _is_started = True


@functools.cache
def get_implementation() -> ModuleType:
    """The module of this package for the backend on which Keras runs."""
    import keras

    return importlib.import_module(f"keras_pong.backend.{keras.backend.backend()}_backend")


@contextmanager
def _mute_stderr() -> Iterator[None]:
    """C++ code logs before it reads the log level, so the file descriptor itself is redirected."""
    original = None
    with suppress(OSError), Path(os.devnull).open("wb") as null:  # stderr may be closed
        original = os.dup(2)
        os.dup2(null.fileno(), 2)
    try:
        yield
    finally:
        if original is not None:
            os.dup2(original, 2)
            os.close(original)
