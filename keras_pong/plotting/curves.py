"""From the columns of metrics.csv to curves. Plots, studies and lessons all use this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pong.config.metrics import Columns, Metric, get_column
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig


class Curve(NamedTuple):
    """The rows that have a value."""

    steps: np.ndarray
    values: np.ndarray


class Band(NamedTuple):
    """Several curves on one grid of steps."""

    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def get_metrics(config: RunConfig) -> dict[str, Metric]:
    """The metrics that this run's environment and learner define."""
    return {**config.env_spec.metrics, **get_learner_spec(config).metrics}


def get_metric(name: str, config: RunConfig) -> Metric:
    """Any other `name` is taken as a column of metrics.csv, and is its own label."""
    return get_metrics(config).get(name, Metric(name))


def compute_curve(name: str, columns: Columns, config: RunConfig) -> Curve:
    """The metric `name` against steps. Empty if it was never logged."""
    compute = get_metric(name, config).compute
    values = compute(columns) if compute else get_column(columns, name)
    has_value = np.isfinite(values)
    return Curve(columns["step"][has_value], values[has_value])


def compute_band(curves: Sequence[Curve]) -> Band:
    """The mean, minimum and maximum of `curves`, over the steps that all of them cover."""
    if not curves or not all(len(curve.steps) for curve in curves):
        return Band(*np.zeros((4, 0)))
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    start, stop = max(c.steps[0] for c in curves), min(c.steps[-1] for c in curves)
    steps = steps[(steps >= start) & (steps <= stop)]
    values = np.array([np.interp(steps, *curve) for curve in curves])
    return Band(steps, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
