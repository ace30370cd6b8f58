"""Exceptions for invalid input, as opposed to faults in the program."""

import difflib
from collections.abc import Callable, Iterable
from string import Formatter
from typing import Any, Self


class PongError(ValueError):
    """Invalid input. The message names the cause, on one line."""

    def format_message(self, format_name: Callable[[str], str]) -> str:
        """The message, with each setting's name spelled by `format_name`."""
        return str(self)

    def add_context(self, context: str) -> Self:
        """A copy whose message starts with `context`, such as the path of a file."""
        return type(self)(f"{context}: {self}")


class SettingError(PongError):
    """An invalid `value` for the setting or argument `field`.

    `template` is a format string. `{field}` is the field's name, `{value}` is its value, and the
    other placeholders come from `details`. A placeholder that is in neither names a setting.
    Each front end spells names itself: `learning_rate` in Python, `--learning-rate` in a shell.
    """

    def __init__(self, field: str, value: Any, template: str, /, **details: Any) -> None:
        super().__init__(field, value, template)
        self.field, self.value, self.template, self.details = field, value, template, details

    def __str__(self) -> str:
        return self.format_message(str)

    def format_message(self, format_name: Callable[[str], str]) -> str:
        placeholders = (name for _, name, _, _ in Formatter().parse(self.template) if name)
        names = {name: format_name(name) for name in placeholders}
        own = {"field": format_name(self.field), "value": self.value}
        return self.template.format_map(names | own | self.details)

    def add_context(self, context: str) -> Self:
        escaped = context.replace("{", "{{").replace("}", "}}")
        return type(self)(self.field, self.value, f"{escaped}: {self.template}", **self.details)


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """The suffix "; did you mean ...?" for a message about `name`, or "" if none is similar."""
    matches = difflib.get_close_matches(name, list(known_names), n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""
