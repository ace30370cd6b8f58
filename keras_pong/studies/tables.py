"""Validation of the names and tables in a study file."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from keras_pong.errors import PongError, suggest_name
from keras_pong.studies.rules import NAME_PATTERN

type Table = dict[str, Any]
MAX_NAME_LENGTH = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def check_names(kind: str, names: Collection[str]) -> None:
    lowercase_names = set()
    for name in names:
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > MAX_NAME_LENGTH:
            raise PongError(
                f"{kind} name {name!r} must be up to {MAX_NAME_LENGTH} letters, digits, - and _"
            )
        if _RESERVED_ON_WINDOWS.fullmatch(name):
            raise PongError(f"{kind} name {name!r} cannot name a file on Windows")
        if name.lower() in lowercase_names:
            raise PongError(f"{kind} name {name!r} differs from another only in letter case")
        lowercase_names.add(name.lower())


def check_known(kind: str, name: str, known_names: Collection[str]) -> None:
    if name not in known_names:
        choices = f"; there are: {', '.join(known_names) or 'none'}"
        raise PongError(f"unknown {kind} {name!r}{suggest_name(name, known_names) or choices}")


def check_table(value: Any) -> Table:
    if not isinstance(value, dict):
        raise PongError(f"it must be a table, such as {{}}, not {value!r}")
    return value


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Prefix each `PongError` with `location`. Settings keep a file's spelling in any front end."""
    try:
        yield
    except PongError as error:
        raise PongError(f"{location}: {error}") from None
