"""Loading the runs of a plot, and deciding which of them share a mean and a label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_pong.config.metrics import Columns, convert_to_columns
from keras_pong.config.settings import format_flag, format_value
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.run_config import OPERATIONAL_SETTINGS, RunConfig
from keras_pong.plotting.published_runs import load_published_arm
from keras_pong.plotting.text import decode_surrogates
from keras_pong.storage import model_file
from keras_pong.storage.run_directory import RunDirectory

MAX_LISTED_SEEDS = 8
# Apart from the seed, these decide only when a run is measured and when it stops.
_IGNORED_SETTINGS = (
    *("seed", "steps", "target", "log_every", *OPERATIONAL_SETTINGS),
    *("evaluate_every", "evaluate_from", "evaluation_episodes"),
)


class Run(NamedTuple):
    name: str  # as the user gave it
    directory: RunDirectory | None  # None for a published run
    config: RunConfig
    columns: Columns
    label: str  # the user's, or empty


class RunGroup(NamedTuple):
    """Runs that differ only by seed."""

    label: str
    runs: list[Run]


def load_runs(names: Sequence[str | Path], labels: Sequence[str] = ()) -> list[Run]:
    """A run that is named twice is loaded once. A published arm gives a run for each seed."""
    if not names:
        raise PongError("name at least one run to plot")
    if labels and len(labels) != len(names):
        template = "{field} needs one text for each run: {run_count}, not {label_count}"
        raise SettingError("label", labels, template, run_count=len(names), label_count=len(labels))
    runs: dict[Path | tuple[str, int], Run] = {}
    for name, label in zip(names, labels or [""] * len(names), strict=True):
        if not RunDirectory(name).config_path.is_file() and (logs := load_published_arm(str(name))):
            for config, columns in logs:
                run = Run(str(name), None, config, columns, label or f"keras-pong's study {name}")
                runs.setdefault((str(name), config.seed), run)
            continue
        directory = RunDirectory.find(name)
        config, columns = directory.read_config(), convert_to_columns(directory.read_rows())
        runs.setdefault(directory.path.resolve(), Run(str(name), directory, config, columns, label))
    return list(runs.values())


def group_runs(runs: Sequence[Run]) -> list[RunGroup]:
    """Each group has a distinct label. Runs that repeat a seed are not averaged."""
    runs_by_key = defaultdict(list)
    for run in runs:
        runs_by_key[run.label, _compute_experiment_key(run)].append(run)
    groups: list[list[Run]] = []
    for members in runs_by_key.values():
        has_distinct_seeds = len({run.config.seed for run in members}) == len(members)
        groups += [members] if has_distinct_seeds else [[run] for run in members]
    titles = [first.label or _describe_run(first) for first, *_ in groups]
    counts = Counter(titles)
    return [
        RunGroup(_format_label(title, members, is_ambiguous=counts[title] > 1), members)
        for title, members in zip(titles, groups, strict=True)
    ]


def _compute_experiment_key(run: Run) -> tuple[str, ...]:
    """Equal for runs with the same settings, network architecture and learner code."""
    settings = run.config.model_dump_json(exclude=set(_IGNORED_SETTINGS))
    if run.directory is None:
        return run.config.learner, settings, run.name
    custom_learner = run.directory.read_metadata().custom_learner
    learner = custom_learner.model_dump_json() if custom_learner else ""
    architecture = ""
    if run.config.network == "custom":
        try:
            architecture = model_file.compute_architecture_hash(run.directory.get_model_path())
        except PongError:  # the architecture is unknown, so it equals no other
            architecture = str(run.directory.path.resolve())
    return run.config.learner, settings, learner, architecture


def _describe_run(run: Run) -> str:
    """The learner, the preset, and the flags that depart from the preset."""
    config = run.config
    custom_learner = run.directory.read_metadata().custom_learner if run.directory else None
    learner = custom_learner.name if custom_learner else config.learner.upper()
    settings = config.departures() | (custom_learner.settings if custom_learner else {})
    return " ".join([learner, config.preset, *_format_flags(settings)])


def _format_flags(settings: Mapping[str, Any]) -> list[str]:
    return [
        format_flag(name if value else f"no_{name}")
        if isinstance(value, bool)
        else f"{format_flag(name)} {format_value(value)}"
        for name, value in settings.items()
        if name not in _IGNORED_SETTINGS
    ]


def _format_label(title: str, runs: Sequence[Run], is_ambiguous: bool) -> str:
    seeds = ", ".join(str(run.config.seed) for run in runs)
    if is_ambiguous:
        title += f": {runs[0].name}" + ", ..." * (len(runs) > 1)
    if len(runs) > MAX_LISTED_SEEDS:
        title += f" ({len(runs)} seeds; bold: mean)"
    elif len(runs) > 1:
        title += f" (seeds {seeds}; bold: mean)"
    elif not runs[0].label:
        title += f" (seed {seeds})"
    return decode_surrogates(title)
