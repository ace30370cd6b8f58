"""Optional dependencies: libraries that default training does not need."""

import importlib.util

from keras_pong.errors import PongError


def require_extra(module: str, extra: str) -> None:
    """Raise `PongError` unless `module`, which the package's `extra` installs, is available."""
    if importlib.util.find_spec(module) is None:
        command = f'pip install ".[{extra}]"'
        raise PongError(f"this needs the {extra} extra; in a keras-pong checkout, run: {command}")
