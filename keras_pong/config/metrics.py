"""A metric: how one curve is labelled, and how it is computed from the columns of metrics.csv."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

type Row = dict[str, float]  # one row of metrics.csv, without its empty cells
type Columns = Mapping[str, np.ndarray]  # every row, by column name; NaN for an empty cell


class Metric(NamedTuple):
    label: str
    compute: Callable[[Columns], np.ndarray] | None = None  # None: the column of the same name
    is_fraction: bool = False


def convert_to_columns(rows: Iterable[Row]) -> dict[str, np.ndarray]:
    rows = list(rows)
    names = dict.fromkeys(["step", *(name for row in rows for name in row)])
    return {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}


def get_column(columns: Columns, name: str) -> np.ndarray:
    """The column `name`, or NaN in every row if it was never logged."""
    return columns[name] if name in columns else np.full(len(columns["step"]), np.nan)


def get_recent_mask(columns: Columns) -> np.ndarray:
    """True for the rows in the last quarter of training."""
    return columns["step"] > 0.75 * columns["step"].max(initial=0)
