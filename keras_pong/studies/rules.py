"""A claim's rule: a linear combination of measures against a threshold, as in `a.x - b.x > 0.1`."""

import re
from contextlib import suppress
from typing import NamedTuple

from keras_pong.errors import PongError

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]*"
_ARM_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.=/+-]*"  # includes a grid's names, such as a/gamma=0.9
_NUMBER_PATTERN = r"[-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_RULE = re.compile(rf"\s*(.+?)\s*([<>])\s*({_NUMBER_PATTERN})\s*")
_TERM = re.compile(rf"(?:({_NUMBER_PATTERN})\s*\*\s*)?({_ARM_PATTERN})\.({NAME_PATTERN})")


class Term(NamedTuple):
    factor: float
    arm: str
    measure: str


class Rule(NamedTuple):
    expression: str
    terms: tuple[Term, ...]
    is_greater: bool
    threshold: float

    def __str__(self) -> str:
        return f"{self.expression} {'>' if self.is_greater else '<'} {self.threshold:.10g}"


def parse_rule(text: str) -> Rule:
    with suppress(ValueError):
        if match := _RULE.fullmatch(text):
            return Rule(match[1], parse_terms(match[1]), match[2] == ">", float(match[3]))
    raise PongError(
        f"cannot read the rule {text!r}; write it like 'a.hit_rate - b.hit_rate > 0.05', "
        "with spaces around + and -"
    )


def parse_terms(expression: str) -> tuple[Term, ...]:
    """The left side of a rule. Raises `ValueError` if it is malformed."""
    # An operator needs its spaces, because names may have hyphens.
    tokens = ["+", *re.split(r"\s+([-+])\s+", expression)]
    terms = []
    for sign, token in zip(tokens[::2], tokens[1::2], strict=True):
        if not (term := _TERM.fullmatch(token)):
            raise ValueError(f"{token!r} is not a term of the form ARM.MEASURE")
        terms.append(Term(float(term[1] or 1) * (-1 if sign == "-" else 1), term[2], term[3]))
    return tuple(terms)
