"""The running means of a learner's metrics between two rows of metrics.csv."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


class DivergedError(ArithmeticError):
    """A loss, a metric or a weight became NaN or infinite."""


class MetricMeans:
    def __init__(self) -> None:
        self._totals: dict[str, list[float]] = {}  # the sum and the count

    def add(self, values: Mapping[str, Any], update_count: int) -> None:
        """An array counts as its mean. Raises `DivergedError` for a value that is not finite."""
        for name, value in values.items():
            mean = float(np.mean(value) if np.ndim(value) else value)
            if not math.isfinite(mean):
                raise DivergedError(f"the {name} became {mean} at update {update_count:,}")
            total = self._totals.setdefault(name, [0.0, 0])
            total[0] += mean
            total[1] += 1

    def pop(self) -> dict[str, float]:
        """The means since the previous call."""
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def get_state(self) -> list[Any]:
        return list(self._totals.items())

    def set_state(self, state: list[Any]) -> None:
        self._totals = dict(state)
