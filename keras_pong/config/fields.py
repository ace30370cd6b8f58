"""Range-checked field types, which also accept their command-line spelling."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field


def _parse_count(value: Any) -> Any:
    """Accept 1e6 as well as 1000000. Pydantic then rejects a fraction."""
    if not isinstance(value, bool):
        with suppress(ValueError):
            return float(value) if isinstance(value, str) and "e" in value.lower() else value
    raise ValueError("it should be a number")


def parse_list(value: Any) -> Any:
    """Accept "0.5,0.1" as well as a list."""
    return (value.split(",") if value else ()) if isinstance(value, str) else value


Count = Annotated[int, Field(ge=0, le=10**12), BeforeValidator(_parse_count)]
PositiveCount = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_parse_count)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Fractions = Annotated[tuple[Fraction, ...], BeforeValidator(parse_list)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
