"""Pong only: the figure of where the agent misses."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from keras_pong.analysis.arrivals import Arrival
from keras_pong.envs.pong import CourtGeometry
from keras_pong.plotting.figures import COLOURS

BIN_COUNT = 8
MAX_PATHS = 40


def draw_misses(arrivals: Sequence[Arrival], court: CourtGeometry) -> tuple[Figure, str]:
    """The figure, and its finding."""
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    if not arrivals:
        return figure, "No ball reached the agent; raise --steps"
    court_ax, rate_ax = figure.subplots(1, 2, sharey=True)
    positions = np.array([arrival.path[-1] for arrival in arrivals])
    is_miss = np.array([arrival.is_miss for arrival in arrivals])
    for count, index in enumerate(np.flatnonzero(is_miss)[:MAX_PATHS]):
        label = None if count else f"Path of a missed ball (at most {MAX_PATHS} are drawn)"
        court_ax.plot(*arrivals[index].path.T, color=COLOURS[1], alpha=0.4, lw=1, label=label)
    court_ax.plot(*positions[~is_miss].T, "o", color=COLOURS[0], alpha=0.4, ms=4, label="Returned")
    offset = court.inward_sign * court.width / 30, 0  # so that misses do not cover hits
    court_ax.plot(*(positions[is_miss] - offset).T, "x", color=COLOURS[1], ms=8, label="Missed")
    court_ax.set(xlim=(0, court.width), ylim=(court.bottom, court.top))
    court_ax.set(xlabel="Across the court (pixels)", ylabel="Down the court (pixels)")
    _draw_miss_rates(rate_ax, positions[:, 1], is_miss, court)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    if not is_miss.any():
        return figure, f"It never missed: {len(is_miss):,} balls of {len(is_miss):,} returned"
    return figure, f"It missed {is_miss.sum():,} of {len(is_miss):,} balls ({is_miss.mean():.1%})"


def _draw_miss_rates(ax: Axes, y: np.ndarray, is_miss: np.ndarray, court: CourtGeometry) -> None:
    edges = np.linspace(court.top, court.bottom, BIN_COUNT + 1)
    ball_counts, miss_counts = np.histogram(y, edges)[0], np.histogram(y[is_miss], edges)[0]
    rates = miss_counts / np.maximum(ball_counts, 1)
    bars = ax.barh((edges[1:] + edges[:-1]) / 2, rates, 0.9 * np.diff(edges), color=COLOURS[1])
    counts = zip(miss_counts, ball_counts, strict=True)
    ax.bar_label(bars, [f"{misses} of {balls}" for misses, balls in counts], padding=4)
    ax.set(xlim=(0, 1.2 * (rates.max() or 1)), xlabel="Balls missed, by height of arrival")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xticks([tick for tick in ax.get_xticks()[:-1] if tick <= 1])
