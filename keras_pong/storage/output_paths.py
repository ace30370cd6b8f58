"""Choosing the path of a command's output, so that no existing file is replaced unasked."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from keras_pong.config.settings import Settings
from keras_pong.errors import PongError, SettingError


class OutputSettings(Settings):
    overwrite: bool = False
    """Replace the output that you named, if it exists already."""


def find_unused_path(name: str) -> Path:
    """The first of name.gif, name-2.gif, name-3.gif, ... that does not exist."""
    first = Path(name)
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], numbered) if not path.exists())


def check_output_path(name: str | Path, suffixes: Sequence[str], overwrite: bool) -> Path:
    """`name` as a path to which a file with one of `suffixes` may be written."""
    path = Path(name).expanduser()
    if path.is_dir():
        raise PongError(f"{path} is a directory; name a file")
    if path.suffix.lower() not in suffixes:
        raise PongError(f"{path} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise PongError(f"cannot write {path}: the directory {path.parent} does not exist")
    if path.exists() and not overwrite:
        template = "{value} exists already; choose another name, or give {overwrite}"
        raise SettingError("out", path, template)
    return path
