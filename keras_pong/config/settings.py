"""The base class of every group of settings: documented, range-checked and immutable.

A setting is declared once. Its flag, its help text and its key in `config.json` follow from that.
"""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from keras_pong.errors import PongError, SettingError, suggest_name


class Settings(BaseModel):
    """A frozen record whose attribute docstrings are the command line's help texts."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise self._convert_error(error) from None

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """These settings, from a mapping that may hold other keys too."""
        return cls(**{name: values[name] for name in cls.model_fields if name in values})

    @classmethod
    def _convert_error(cls, error: ValidationError) -> PongError:
        detail = error.errors()[0]
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, PongError):
            return cause
        if not detail["loc"]:
            return PongError(str(cause or detail["msg"]))
        name, value = str(detail["loc"][0]), detail["input"]
        if detail["type"] == "extra_forbidden":
            return PongError(f"unknown setting {name!r}{suggest_name(name, cls.model_fields)}")
        if detail["type"] == "missing":
            return SettingError(name, None, "{field} is required")
        reason = (
            str(cause) if isinstance(cause, ValueError) else detail["msg"].replace("Input", "it")
        )
        return SettingError(name, value, "{field} cannot be {value!r}: {reason}", reason=reason)


def format_flag(name: str) -> str:
    """The command-line spelling of the setting `name`."""
    return "--" + name.replace("_", "-")


def format_value(value: Any) -> str:
    """A setting's value, as it is typed."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or '""'
    return f"{value:g}" if isinstance(value, float) else str(value)
