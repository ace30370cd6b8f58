"""This project's own runs of a preset whose source published no curve."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from keras_pong.config.metrics import Columns, convert_to_columns, get_column
from keras_pong.envs.atari.pong_spec import RANDOM_POINTS_SHARE
from keras_pong.envs.published_curves import REFERENCE_DIRECTORY
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.plotting.curves import Curve, compute_curve
from keras_pong.plotting.run_groups import Run

SUCCESS_METRIC = "points_share"
SMOOTHING_STEPS = 30_000  # one row of 10,000 steps has only about 150 points
MIN_SUCCESS_AXIS = 0.25
_STYLES: dict[str, dict[str, Any]] = {
    "learning": {"color": "#009E73", "linestyle": "-"},
    "not learning": {"color": "#E69F00", "linestyle": "-."},
    "stuck": {"color": "0.45", "linestyle": "--"},
}
_VERDICTS = {"learning": "works", "not learning": "has not learnt yet", "stuck": "is stuck"}


def has_reference_runs(config: RunConfig) -> bool:
    """Whether `config` has the preset and the environment protocol of a set of reference runs."""
    learner_spec = get_learner_spec(config)
    if config.preset not in learner_spec.reference_runs:
        return False
    default = learner_spec.config_class(preset=config.preset)
    return config.env_spec.describe_env() == default.env_spec.describe_env()


def get_reference_metrics(config: RunConfig) -> tuple[str, ...]:
    return SUCCESS_METRIC, *get_learner_spec(config).progress_metrics


def load_reference_runs(config: RunConfig) -> list[Columns]:
    """The logged columns of each seed."""
    path = REFERENCE_DIRECTORY / get_learner_spec(config).reference_runs[config.preset]
    rows_by_seed = defaultdict(list)
    for cells in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        row = {name: float(cell) for name, cell in cells.items() if cell}
        rows_by_seed[row.pop("seed")].append(row)
    return [convert_to_columns(rows) for rows in rows_by_seed.values()]


def compute_comparable_curve(name: str, columns: Columns, config: RunConfig) -> Curve:
    """`compute_curve`, smoothed alike for the reference runs and for the runs beside them."""
    if name == SUCCESS_METRIC:
        counts = {each: _sum_recent_rows(columns, each) for each in config.env_spec.event_names}
        columns = {**columns, **counts}
    return compute_curve(name, columns, config)


def draw_reference_runs(
    ax: Axes, name: str, config: RunConfig, runs: Sequence[Columns] = ()
) -> None:
    """A thin line of the metric `name` for each of `runs`, styled by how that run ended.

    By default, `runs` are the stored reference runs of `config.preset`.
    """
    runs = runs or load_reference_runs(config)
    runs_by_status: dict[str, list[Columns]] = defaultdict(list)
    for columns in runs:
        assessment = config.env_spec.assess_training(columns)
        runs_by_status[assessment.status if assessment else "not learning"].append(columns)
    for status, style in _STYLES.items():
        members = runs_by_status[status]
        label = f"keras-pong's own runs: {status}, {len(members)} of {len(runs)} seeds"
        for columns in members:
            steps, values = compute_comparable_curve(name, columns, config)
            if len(steps):
                x = steps * config.env_spec.x_per_step
                ax.plot(x, values, linewidth=0.8, alpha=0.7, zorder=1, label=label, **style)
    if name == SUCCESS_METRIC:
        label = f"Random play: {RANDOM_POINTS_SHARE:.1%} measured (the post says about 5%)"
        ax.axhline(RANDOM_POINTS_SHARE, color="black", linestyle=":", linewidth=1.2, label=label)


def describe_verdict(runs: Sequence[Run]) -> str:
    """Whether `runs` work or are stuck, by their last quarter. Published ones count if alone."""
    runs = [run for run in runs if run.directory] or runs
    assessments = [run.config.env_spec.assess_training(run.columns) for run in runs]
    if len(assessments) > 1:
        counts = Counter(each.status if each else "too short to assess" for each in assessments)
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"Of these {len(runs)} runs: {totals}"
    if (assessment := assessments[0]) is None:
        return "It is too early to say whether this run works or is stuck"
    return f"This run {_VERDICTS[assessment.status]}: in its last quarter {assessment.evidence}"


def _sum_recent_rows(columns: Columns, name: str) -> np.ndarray:
    """For each row, the sum of the column over the `SMOOTHING_STEPS` steps that end with it."""
    starts = np.searchsorted(columns["step"], columns["step"] - SMOOTHING_STEPS, side="right")
    sums = np.concatenate([[0], np.nancumsum(get_column(columns, name))])
    return sums[1:] - sums[starts]
