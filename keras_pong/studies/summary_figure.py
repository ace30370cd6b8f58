"""A figure of one arm's runs beside what its source published."""

import itertools
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from pydantic import Field

from keras_pong.config.settings import Settings
from keras_pong.errors import PongError
from keras_pong.plotting import reference_runs
from keras_pong.plotting.curves import compute_curve, get_metric
from keras_pong.plotting.figures import COLOURS
from keras_pong.studies.records import Record
from keras_pong.studies.results import StudyResults
from keras_pong.studies.tables import check_known


class FigureKeys(Settings):
    title: str = ""
    study: str = ""
    arm: str = ""
    metric: str = "score"
    label: str = "keras-pong"  # of our curves
    lines: dict[str, float] = Field(default={})  # published values, by label


def draw_comparison(report: StudyResults, keys: FigureKeys) -> Figure:
    check_known("arm", keys.arm, report.study.arms)
    if not (records := report.get_records(keys.arm)):
        raise PongError(f"{report.study.name} has no finished run of {keys.arm!r} to draw")
    config = records[0].config
    metric = get_metric(keys.metric, config)
    figure = Figure(figsize=(9, 4.8), layout="constrained")
    ax, y_label = figure.subplots(), metric.label
    if reference_runs.has_reference_runs(config):
        logs = [record.columns for record in records]
        reference_runs.draw_reference_runs(ax, keys.metric, config, logs)
        if keys.metric == reference_runs.SUCCESS_METRIC:
            y_label += f"\n(over the last {reference_runs.SMOOTHING_STEPS:,} steps)"
    else:
        _draw_runs(ax, records, keys)
    curves = [c for c in config.env_spec.get_published_curves() if c.metric == keys.metric]
    for curve, dashes in zip(curves, itertools.cycle(["--", ":", "-."])):
        ax.plot(curve.x, curve.y, dashes, color="black", label=curve.label)
    for label, value in keys.lines.items():
        ax.axhline(value, color=COLOURS[0], linestyle="--", linewidth=1.5, label=label)
    ax.set_title(keys.title, parse_math=False)
    ax.set(xlabel=config.env_spec.x_unit, ylabel=y_label, xlim=(0, None))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric.is_fraction:
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(alpha=0.25)
    lines = {textwrap.fill(str(line.get_label()), 56): line for line in ax.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_runs(ax: Axes, records: list[Record], keys: FigureKeys) -> None:
    for record in records:
        steps, values = compute_curve(keys.metric, record.columns, record.config)
        x = steps * record.config.env_spec.x_per_step
        ax.plot(x, values, color=COLOURS[0], linewidth=2, label=keys.label)
