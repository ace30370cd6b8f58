"""Learning curves, beside the published ones. Runs that differ only by seed share a colour."""

import itertools
import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from keras_pong.config.metrics import get_column
from keras_pong.errors import SettingError, suggest_name
from keras_pong.learners.registry import get_learner_spec
from keras_pong.plotting import figures, reference_runs
from keras_pong.plotting.curves import Curve, compute_band, compute_curve, get_metric, get_metrics
from keras_pong.plotting.run_groups import Run, RunGroup, group_runs, load_runs
from keras_pong.storage import metrics_file, output_paths

MAX_PANEL_COLUMNS = 3
MAX_LINEAR_RATIO = 12  # of a published curve's length to the runs'; beyond it, x is logarithmic
# The metric that replaces a default one in a run that did not log it.
_FALLBACK_METRICS = {"paper_reward": "reward"}
_MISSING_DATA_REASONS = {
    "score": "No episode has ended yet",
    "points_share": "No point has been played yet",
    "hit_rate": "No ball has reached the agent yet",
}


def plot_runs(
    runs: Sequence[str | Path],
    out: str | Path | None = None,
    metrics: Sequence[str] = (),
    labels: Sequence[str] = (),
    published: bool = True,
    overwrite: bool = False,
) -> Figure:
    """One row of panels for each environment protocol, because scores compare only within one.

    Args:
        runs: run directories, shipped agents' names, or published arms as STUDY:ARM.
        out: where to save the figure, if anywhere.
        metrics: a panel for each, instead of the environment's default ones.
        labels: none, or one for each of `runs`.
        published: also draw the published curves and the reference runs.
        overwrite: replace `out` even if it is not one of this package's figures.
    """
    path = None
    if out is not None:
        overwrite = overwrite or figures.is_own_figure(Path(out).expanduser())
        path = output_paths.check_output_path(out, figures.FORMATS, overwrite)
    loaded_runs, runs_by_protocol = load_runs(runs, labels), defaultdict(list)
    _check_metric_names(metrics, loaded_runs)
    for run in loaded_runs:
        runs_by_protocol[run.config.env_spec.describe_env()].append(run)
    rows = [
        _ProtocolRow(protocol, members, metrics, published)
        for protocol, members in runs_by_protocol.items()
    ]
    heights = [row.height for row in rows]
    width = max(8, 5.5 * max(row.grid_shape[1] for row in rows))
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    subfigures = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for row, subfigure in zip(rows, subfigures, strict=True):
        row.draw(subfigure, width)
    if path is not None:
        figures.save_figure(figure, path)
    return figure


class _ProtocolRow:
    """The panels and the legend of the runs of one protocol."""

    def __init__(
        self, protocol: str, runs: list[Run], metrics: Sequence[str], published: bool
    ) -> None:
        self.protocol, self.runs, self.published = protocol, runs, published
        self.groups = group_runs(runs)
        self.assessed_runs = [run for run in runs if reference_runs.has_reference_runs(run.config)]
        self.metrics = list(dict.fromkeys(metrics or self._get_default_metrics()))
        row_count = math.ceil(len(self.metrics) / MAX_PANEL_COLUMNS)
        self.grid_shape = row_count, math.ceil(len(self.metrics) / row_count)
        self.height = 1.2 + 3.6 * row_count + 0.2 * (len(self.groups) // 2)  # inches
        self.height += 0.6 * bool(self.assessed_runs)

    def draw(self, subfigure: SubFigure, width: float) -> None:
        """`width` is in inches."""
        verdict = self.assessed_runs and reference_runs.describe_verdict(self.assessed_runs)
        lines = [*textwrap.wrap(verdict or "", int(10 * width)), f"{self.protocol}: training"]
        subfigure.suptitle("\n".join(lines), parse_math=False)
        grid = subfigure.add_gridspec(*self.grid_shape)
        for index, name in enumerate(self.metrics):
            self._draw_panel(subfigure.add_subplot(grid[index]), name)
        # `Figure.legend` would omit a label that starts with an underscore.
        lines_by_label = {
            str(line.get_label()): line
            for ax in subfigure.axes
            for line in ax.lines
            if not str(line.get_label()).startswith("_child")  # Matplotlib's default label
        }
        legend = subfigure.legend(
            lines_by_label.values(),
            [textwrap.fill(label, int(5.5 * width)) for label in lines_by_label],
            loc="outside lower center",
            ncols=2,
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)

    def _get_default_metrics(self) -> Sequence[str]:
        if self.assessed_runs:
            return reference_runs.get_reference_metrics(self.assessed_runs[0].config)
        return [
            _FALLBACK_METRICS.get(name, name) if _is_unlogged(name, run) else name
            for run in self.runs
            for name in run.config.env_spec.default_curves
        ]

    def _draw_panel(self, ax: Axes, name: str) -> None:
        styles = zip(itertools.cycle(figures.COLOURS), itertools.cycle("osD^vPX"))
        last_x = 0.0
        for group, (colour, marker) in zip(self.groups, styles, strict=False):
            curves = [self._compute_curve(name, run) for run in group.runs]
            last_x = max(last_x, *(curve.steps.max(initial=0) for curve in curves))
            _draw_group(ax, group, curves, colour, marker)
        if not last_x:
            reason = _explain_missing_data(name, self.runs[0])
            box = {"facecolor": "white", "edgecolor": "0.8"}
            ax.text(0.5, 0.5, reason, ha="center", transform=ax.transAxes, bbox=box)
        if self.published:
            self._draw_published_curves(ax, name, last_x)
            if self.assessed_runs:
                reference_runs.draw_reference_runs(ax, name, self.assessed_runs[0].config)
        self._format_axes(ax, name)

    def _compute_curve(self, name: str, run: Run) -> Curve:
        """Its `steps` are converted to the environment's `x_unit`."""
        compute = reference_runs.compute_comparable_curve if self.assessed_runs else compute_curve
        steps, values = compute(name, run.columns, run.config)
        return Curve(steps * run.config.env_spec.x_per_step, values)

    def _draw_published_curves(self, ax: Axes, name: str, last_x: float) -> None:
        curves = {
            curve.label: curve
            for run in self.runs
            for curve in run.config.env_spec.get_published_curves()
            if curve.metric == name
        }
        for curve, dashes in zip(curves.values(), itertools.cycle(["--", ":", "-."])):
            ax.plot(curve.x, curve.y, dashes, color="0.3", label=curve.label)
            if 0 < MAX_LINEAR_RATIO * last_x < curve.x[-1]:
                ax.set_xscale("log")

    def _format_axes(self, ax: Axes, name: str) -> None:
        configs = [run.config for run in self.runs]
        config = next((each for each in configs if name in get_metrics(each)), configs[0])
        metric, is_log = get_metric(name, config), ax.get_xscale() == "log"
        label, top = metric.label, 1.02
        if self.assessed_runs and name == reference_runs.SUCCESS_METRIC:
            label += f"\n(over the last {reference_runs.SMOOTHING_STEPS:,} steps)"
            top = max(reference_runs.MIN_SUCCESS_AXIS, 1.05 * ax.dataLim.y1)
        ax.set_xlabel(config.env_spec.x_unit + ", log scale" * is_log)
        ax.set_ylabel(label, parse_math=False)
        if not is_log:
            last_step = max(_get_last_x(run) for run in self.runs)
            ax.set_xlim(0, 1.02 * max(last_step, ax.dataLim.x1))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.grid(alpha=0.25)
        if metric.is_fraction:
            ax.set_ylim(0, top)
            ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        elif not any(len(line.get_xydata()) for line in ax.lines):  # type: ignore[arg-type]
            ax.set_yticks([])


def _draw_group(ax: Axes, group: RunGroup, curves: list[Curve], colour: str, marker: str) -> None:
    if len(curves) > 1:
        for curve in curves:
            dot = "." if len(curve.steps) == 1 else None
            ax.plot(*curve, color=colour, linewidth=0.8, alpha=0.5, marker=dot)
    band = compute_band(curves)
    style: dict[str, Any] = {"color": colour, "linewidth": 2, "marker": marker, "markersize": 4}
    marker_interval = max(len(band.steps) // 10, 1)
    ax.plot(band.steps, band.mean, markevery=marker_interval, label=group.label, **style)


def _check_metric_names(names: Sequence[str], runs: Sequence[Run]) -> None:
    known = {name for run in runs for name in (*get_metrics(run.config), *run.columns)}
    known_names = sorted(known.union(metrics_file.BASE_COLUMNS))
    for name in names:
        if name not in known_names:
            hint = suggest_name(name, known_names) or f"; choose from {', '.join(known_names)}"
            template = "{field} cannot be {value!r}: no run has such a column{hint}"
            raise SettingError("metric", name, template, hint=hint)


def _is_unlogged(name: str, run: Run) -> bool:
    """Whether the run has rows, and none of them has the metric `name`."""
    curve = compute_curve(name, run.columns, run.config)
    return len(run.columns["step"]) > 0 and len(curve.steps) == 0


def _get_last_x(run: Run) -> float:
    """The run's length in `x_unit`, or its budget if it has no rows."""
    steps = run.columns["step"].max(initial=0) or run.config.steps
    return steps * run.config.env_spec.x_per_step


def _explain_missing_data(name: str, run: Run) -> str:
    config = run.config
    if not len(run.columns["step"]):
        return "No row has been logged yet"
    if name == "score" and not config.env_spec.has_episode_ends:
        return "Episodes never end with these settings"
    if name in _MISSING_DATA_REASONS and name in config.env_spec.metrics:
        return _MISSING_DATA_REASONS[name]
    if name in get_learner_spec(config).metrics and not get_column(run.columns, "updates").any():
        return "No update has been made yet"
    return f"{name} was not logged"
