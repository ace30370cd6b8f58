"""A study's figure. Arms differ in position, or in marker and line style, so it prints well."""

import itertools
import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from keras_pong.envs.spec import PublishedCurve
from keras_pong.errors import PongError
from keras_pong.plotting.curves import compute_band, compute_curve, get_metric, get_metrics
from keras_pong.plotting.figures import COLOURS
from keras_pong.studies.estimates import compute_estimate
from keras_pong.studies.pages import format_seeds
from keras_pong.studies.quantities import get_quantity
from keras_pong.studies.records import Record
from keras_pong.studies.results import StudyResults

WIDTH, CURVE_HEIGHT, ROW_HEIGHT = 11, 3.0, 0.27  # inches
MAX_ARMS_PER_PANEL = 5
_MARKERS = "os^Dv"
_LINE_STYLES = ("-", (0, (5, 2)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (9, 2)))
_DEFAULT_CURVES = ("hit_rate", "points_share", "score")  # the first that every arm has

type Rows = list[tuple[str, str]]  # each an arm and a measure
type Arms = dict[str, list[Record]]


def draw_report(report: StudyResults) -> Figure:
    """Above, a panel of dots for each quantity. Below, each metric's curves, with arms overlaid."""
    study = report.study
    arms = {name: records for name in study.arms if (records := report.get_records(name))}
    if not arms:
        raise PongError(f"{study.name} has no finished run to draw")
    if study.levels and study.measures:
        return _draw_effects(report)
    dot_panels: dict[str, Rows] = defaultdict(list)
    for name, measure in study.measures.items():
        dot_panels[measure.quantity] += [(arm, name) for arm in arms]
    groups = _group_arms(arms)
    metrics = _select_metrics(report)
    column_count = 3 if len(dot_panels) == 3 else 2
    heights = [CURVE_HEIGHT * len(metrics) * len(groups) + 0.4]
    if dot_panels:
        panel_height = ROW_HEIGHT * max(map(len, dot_panels.values())) + 1.1
        heights.insert(0, panel_height * math.ceil(len(dot_panels) / column_count) + 0.4)
    figure = Figure(figsize=(WIDTH, sum(heights) + 0.6), layout="constrained")
    _add_title(figure, report)
    subfigures = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if dot_panels:
        axes = _make_grid(subfigures[0], len(dot_panels), column_count)
        for ax, (quantity, rows) in zip(axes, dot_panels.items(), strict=True):
            _draw_dots(ax, report, quantity, rows)
        if lines := _get_labelled_lines(axes):
            options: dict[str, Any] = {"loc": "outside lower center", "ncols": 4, "frameon": False}
            subfigures[0].legend(lines.values(), lines, **options)
    note = "During training, with exploration: the mean and range over seeds"
    note += ". A thin line is one seed" * (len(arms) == 1)
    subfigures[-1].suptitle(note, fontsize="medium")
    axes = _make_grid(subfigures[-1], len(metrics) * len(groups), 1)
    first_axes: dict[tuple[str, str], Axes] = {}
    for ax, (metric, group) in zip(axes, itertools.product(metrics, groups), strict=True):
        first_ax = first_axes.setdefault((metric, _get_env_title(group)), ax)
        if first_ax is not ax:
            ax.sharey(first_ax)
        _draw_curves(ax, group, metric, study.shows_published, shows_seeds=len(arms) == 1)
    return figure


def _add_title(figure: Figure, report: StudyResults) -> None:
    envs = dict.fromkeys(record.config.env_spec.describe_env() for record in report.get_records())
    seeds = format_seeds(sorted({seed for _, seed in report.records}))
    protocol = f"{'; '.join(envs)}. Seeds {seeds}"
    title = textwrap.fill(report.study.title + " (quick mode)" * report.study.is_quick, 110)
    figure.suptitle(f"{title}\n{textwrap.fill(protocol, 110)}", parse_math=False)


def _draw_effects(report: StudyResults) -> Figure:
    """A factorial's main effects, with a panel for each measure."""
    study = report.study
    labels = [f"{level}, not {first}" for first, *rest in study.levels.values() for level in rest]
    height = (1.5 * ROW_HEIGHT * len(labels) + 1) * math.ceil(len(study.measures) / 2)
    figure = Figure(figsize=(WIDTH, height + 1), layout="constrained")
    _add_title(figure, report)
    axes = _make_grid(figure, len(study.measures), 2)
    for ax, (name, measure) in zip(axes, study.measures.items(), strict=True):
        if not (effects := report.estimate_effects(name)):
            ax.text(0.5, 0.5, "No seed has every arm yet", ha="center", transform=ax.transAxes)
        for index, effect in enumerate(effects):
            ax.plot(effect.estimate.mean, index, "o", color=COLOURS[0], label="Main effect")
            if interval := effect.estimate.interval:
                ax.plot(interval, (index, index), "k", linewidth=1, label="95% interval")
        margins = {c.margin for c in study.claims if c.rules[0].terms[0].measure == name}
        for x in (sign * margin for margin in margins if margin for sign in (-1, 1)):
            ax.axvline(x, color=COLOURS[1], linestyle=":", label="Equivalence margin")
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.set_yticks(range(len(labels)), labels, parse_math=False)
        ax.tick_params(labelleft=axes.index(ax) % 2 == 0)
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.set_xlabel(textwrap.fill(f"Change in: {report.describe_quantity(measure.quantity)}", 40))
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.grid(alpha=0.25)
    if lines := _get_labelled_lines(axes):
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _group_arms(arms: Arms) -> list[Arms]:
    """The arms of each panel: on one environment, and few enough to be distinguished."""
    by_env: dict[str, Arms] = defaultdict(dict)
    for name, records in arms.items():
        by_env[_get_env_title({name: records})][name] = records
    groups = []
    for group in by_env.values():
        first, *others = group.items()  # usually the control, so it is in every panel
        panel_count = max(math.ceil(len(others) / (MAX_ARMS_PER_PANEL - 1)), 1)
        for indices in np.array_split(range(len(others)), panel_count):
            groups.append(dict([first, *(others[index] for index in indices)]))
    return groups


def _get_env_title(arms: Arms) -> str:
    return next(iter(arms.values()))[0].config.env_spec.title


def _select_metrics(report: StudyResults) -> list[str]:
    """The study's `curves`, and any that a published curve needs in order to be comparable."""
    records = report.get_records()
    defaults = (n for n in _DEFAULT_CURVES if all(n in get_metrics(r.config) for r in records))
    metrics = list(report.study.curves or [next(defaults)])
    for record in records if report.study.shows_published else ():
        for published in record.config.env_spec.get_published_curves():
            has_data = len(compute_curve(published.metric, record.columns, record.config).steps)
            if has_data and not any(_is_comparable(published, m, record) for m in metrics):
                metrics.append(published.metric)
    return metrics


def _is_comparable(published: PublishedCurve, metric: str, record: Record) -> bool:
    """Whether `metric` is the published one, or equals it under this run's settings."""
    curve, expected = (
        compute_curve(name, record.columns, record.config) for name in (metric, published.metric)
    )
    return metric == published.metric or (len(curve.steps) > 0 and np.array_equal(curve, expected))


def _draw_dots(ax: Axes, report: StudyResults, quantity: str, rows: Rows) -> None:
    for index, (arm, name) in enumerate(rows):
        if (source := report.study.measures[name].source) is not None:
            ax.plot(source, index, "D", color=COLOURS[1], markersize=5, label="The source")
        if not (values := list(report.values(arm, name).values())):
            continue
        offsets = np.linspace(-0.22, 0.22, len(values) + 2)[1:-1]  # so that equal values show
        ax.plot(values, index + offsets, "o", color=COLOURS[0], fillstyle="none", label="One seed")
        estimate = compute_estimate(values, get_quantity(quantity).is_binary)
        ax.plot(estimate.mean, index, "k|", markersize=13, markeredgewidth=2, label="Mean")
        if estimate.interval:
            ax.plot(estimate.interval, (index, index), "k", linewidth=1, label="95% interval")
    has_one_arm, has_one_measure = (len(set(names)) == 1 for names in zip(*rows, strict=True))
    labels = [a if has_one_measure else m if has_one_arm else f"{a}: {m}" for a, m in rows]
    ax.axvline(0, color="0.6", linewidth=0.8)  # in view, so that small differences look small
    ax.set_yticks(range(len(rows)), [textwrap.fill(label, 36) for label in labels])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(textwrap.fill(report.describe_quantity(quantity), 32))
    if has_one_measure and (conditions := report.study.measures[rows[0][1]].conditions):
        ax.set_title(conditions, fontsize="small")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.grid(alpha=0.25)


def _draw_curves(
    ax: Axes, arms: Arms, metric: str, shows_published: bool, shows_seeds: bool
) -> None:
    for index, (name, records) in enumerate(arms.items()):
        _draw_arm(ax, name, records, metric, index, shows_seeds)
    first_records = [records[0] for records in arms.values()]
    config = first_records[0].config
    ax.set_ylabel(textwrap.fill(get_metric(metric, config).label, 28))
    if not ax.get_lines():
        ax.text(0.5, 0.5, "Not measured", ha="center", transform=ax.transAxes)
        ax.set_xticks([])
        return
    published = {
        curve.label: curve
        for record in (first_records if shows_published else ())
        for curve in record.config.env_spec.get_published_curves()
        if _is_comparable(curve, metric, record)
    }
    is_logarithmic = any(curve.x[-1] > 12 * ax.get_xlim()[1] for curve in published.values())
    for curve, style in zip(published.values(), itertools.cycle(["--", ":", "-."])):
        ax.plot(curve.x, curve.y, style, color="0.2", linewidth=1, label=curve.label)
    ax.axhline(0, color="0.6", linewidth=0.8)
    if is_logarithmic:  # otherwise our curves would lie on the y axis
        ax.set_xscale("log")
    else:
        ax.set_xlim(left=0)
    ax.set_xlabel(config.env_spec.x_unit + ", log scale" * is_logarithmic)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.grid(alpha=0.25)
    lines = _get_labelled_lines([ax])
    labels = [textwrap.fill(label, 36) for label in lines]
    options: dict[str, Any] = {"frameon": False, "handlelength": 3.5, "fontsize": "small"}
    ax.legend(lines.values(), labels, loc="upper left", bbox_to_anchor=(1.01, 1), **options)


def _draw_arm(
    ax: Axes, name: str, records: Sequence[Record], metric: str, index: int, shows_seeds: bool
) -> None:
    curves = [compute_curve(metric, record.columns, record.config) for record in records]
    if not (curves := [curve for curve in curves if len(curve.steps)]):
        return
    band, colour = compute_band(curves), COLOURS[index]
    scale = records[0].config.env_spec.x_per_step
    ax.fill_between(band.steps * scale, band.low, band.high, color=colour, alpha=0.15, linewidth=0)
    interval = max(len(band.steps) // 8, 1)
    ax.plot(
        band.steps * scale,
        band.mean,
        color=colour,
        linestyle=_LINE_STYLES[index],
        marker=_MARKERS[index],
        markevery=(index * interval // MAX_ARMS_PER_PANEL, interval),
        markersize=5,
        linewidth=2,
        zorder=3,
        label=name,
    )
    # The band ends with the shortest run, so longer ones continue alone.
    band_end = band.steps.max(initial=0)
    for steps, values in curves:
        start = 0 if shows_seeds else max(int(np.searchsorted(steps, band_end, "right")) - 1, 0)
        if (shows_seeds and len(curves) > 1) or steps[-1] > band_end:
            style: dict[str, Any] = {
                "linestyle": _LINE_STYLES[index],
                "marker": "." if len(steps) < 4 else None,
            }
            ax.plot(steps[start:] * scale, values[start:], color=colour, linewidth=0.7, **style)


def _make_grid(subfigure: Figure | SubFigure, panel_count: int, column_count: int) -> list[Axes]:
    shape = math.ceil(panel_count / column_count), min(panel_count, column_count)
    axes = list(subfigure.subplots(*shape, squeeze=False).ravel())
    for unused in axes[panel_count:]:
        unused.remove()
    return axes[:panel_count]


def _get_labelled_lines(axes: Sequence[Axes]) -> dict[str, Any]:
    lines = {str(line.get_label()): line for ax in axes for line in ax.get_lines()}
    return {label: line for label, line in lines.items() if not label.startswith("_")}
