"""The Markdown that studies write: a page for each, and an index of all their claims."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from keras_pong.config.settings import format_value
from keras_pong.learners.run_config import OPERATIONAL_SETTINGS
from keras_pong.studies import quantities, verdicts
from keras_pong.studies.estimates import compute_estimate
from keras_pong.studies.hashes import SHARED_SOURCE
from keras_pong.studies.markdown import escape_paragraphs, escape_text, format_code, format_table
from keras_pong.studies.records import UNRECORDED_HASH, Record
from keras_pong.studies.results import StudyResults
from keras_pong.studies.study import MAX_ARM_COUNT, Study

PAGE_NAME, FIGURE_NAME = "README.md", "figure.png"
FIGURE_LINK = f"![Every seed's measurements and training curves]({FIGURE_NAME})"
BEGIN_MARKER = "<!-- keras-pong study rewrites everything from here to the end mark -->"
END_MARKER = "<!-- end mark -->"
_INTERVAL_NOTE = "Figures are means over seeds, with 95% intervals in brackets."
_CLAIM_COLUMNS = ("Claim", "The source reports", "The rule, and what we measured", "Verdict")
_ARM_COLUMNS = ("Arm", "Learner", "Settings that differ from today's preset")

type Rows = Iterator[tuple[str, ...]]


def format_page(report: StudyResults) -> str:
    study, records = report.study, report.get_records()
    hardware = "; ".join(sorted({record.hardware for record in records}))
    minutes = sum({record.key: record.seconds for record in records}.values()) / 60
    measure_rows = list(_get_measure_rows(report))
    parts = [
        f"# {escape_text(study.title)}",
        escape_paragraphs(study.about),
        format_results(report),
        FIGURE_LINK,
        "## Method",
        f"{_format_command(report)}. {_describe_seeds(study)} "
        f"{len(records)} of {len(study.trials)} runs, {minutes:.1f} minutes of training in all, "
        f"on {escape_text(hardware)}.",
        escape_text(_describe_code(report)),
        format_table(_ARM_COLUMNS, _get_arm_rows(report)),
        format_table(("Measure", "Is", "Protocol"), measure_rows) if measure_rows else "",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def format_results(report: StudyResults) -> str:
    study = report.study
    parts = [
        "**Quick mode: a trial of the study, which settles nothing.**" if study.is_quick else "",
        *(f"**Failed:** {escape_text(failure)}" for failure in report.failures),
        *map(escape_text, report.describe_missing_metrics()),
        format_table(_CLAIM_COLUMNS, _get_claim_rows(report)) if study.claims else "",
        _format_factorial(report) if study.levels else _format_measurements(report),
        _INTERVAL_NOTE,
    ]
    return "\n\n".join(filter(None, parts))


def format_index(text: str, reports: Sequence[StudyResults]) -> str:
    """`text` with a table of every claim."""
    rows = []
    for report in reports:
        name = report.study.directory_name
        links = f"[figure]({name}/{FIGURE_NAME}), [tables]({name}/{PAGE_NAME})"
        command = _format_command(report)
        rows += [(*row, links * bool(report.records), command) for row in _get_claim_rows(report)]
    table = format_table((*_CLAIM_COLUMNS, "Figure", "Command"), rows)
    return replace_generated_text(text, f"{table}\n\n{_INTERVAL_NOTE}")


def replace_generated_text(text: str, generated: str) -> str:
    """`text` with `generated` between its markers, which are appended if it has none."""
    before, rest = _split_at_line(text, BEGIN_MARKER)
    after = _split_at_line(rest or "", END_MARKER)[1]
    block = f"{BEGIN_MARKER}\n\n{generated}\n\n{END_MARKER}"
    return f"{before.rstrip()}\n\n{block}{(rest or '\n') if after is None else after}"


def format_verdict(verdict: str) -> str:
    return verdict if verdict in (verdicts.INCONCLUSIVE, verdicts.NOT_RUN) else f"**{verdict}**"


def format_seeds(seeds: Sequence[int]) -> str:
    """More than five consecutive seeds are given as a range."""
    if len(seeds) > 5 and list(seeds) == list(range(seeds[0], seeds[-1] + 1)):
        return f"{seeds[0]} to {seeds[-1]}"
    return ", ".join(map(str, seeds))


def _format_measurements(report: StudyResults) -> str:
    rows = []
    for name, measure in report.study.measures.items():
        for arm in report.study.arms:
            if values := list(report.values(arm, name).values()):
                is_binary = quantities.get_quantity(measure.quantity).is_binary
                estimate = compute_estimate(values, is_binary)
                rows.append((escape_text(name), escape_text(arm), str(estimate), _join(values)))
    return format_table(("Measure", "Arm", "Mean", "Each seed"), rows) if rows else ""


def _format_factorial(report: StudyResults) -> str:
    """The main effects, and then every run's values."""
    names = list(report.study.measures)
    effect_rows = [
        (escape_text(name), escape_text(level), escape_text(baseline), str(estimate))
        for name in names
        for level, baseline, estimate in report.estimate_effects(name)
    ]
    arm_rows = [
        (format_code(arm), *(_join(report.values(arm, name).values()) for name in names))
        for arm in report.study.arms
    ]
    effects = format_table(("Measure", "Level", "Baseline", "Main effect"), effect_rows)
    arms = format_table(("Arm", *(f"{escape_text(name)}, each seed" for name in names)), arm_rows)
    return f"{effects}\n\n{arms}" if effect_rows else arms


def _describe_seeds(study: Study) -> str:
    text = f"Seeds {format_seeds(study.seeds)}"
    if study.interim_counts:
        text += f", with interim verdicts after {' and '.join(map(str, study.interim_counts))}"
    if study.levels:
        text += f". Each run trains with {MAX_ARM_COUNT:,} times its seed, plus its arm's index"
    return f"{text}."


def _split_at_line(text: str, marker: str) -> tuple[str, str | None]:
    """A marker counts only at the start of a line, so not within a table's cell."""
    before, *after = re.split(f"(?m)^{re.escape(marker)}", text, maxsplit=1)
    return before, next(iter(after), None)


def _join(values: Iterable[float]) -> str:
    return ", ".join(np.format_float_positional(x, 4, fractional=False, trim="-") for x in values)


def _describe_code(report: StudyResults) -> str:
    """An extended study has several versions of the code, and then each lists its seeds."""
    groups: list[dict[tuple[str, int], Record]] = []
    for trial in (trial for trial in report.study.trials if trial in report.records):
        record = report.records[trial]
        matches = (g for g in groups if all(_is_same_version(record, r) for r in g.values()))
        if (group := next(matches, None)) is None:
            groups.append(group := {})
        group[trial] = record
    if len(groups) < 2:
        return _describe_version(report.get_records())
    return " ".join(
        f"{len(group)} runs (seeds {format_seeds(sorted({seed for _, seed in group}))}): "
        + _describe_version(list(group.values()))
        for group in groups
    )


def _is_same_version(first: Record, second: Record) -> bool:
    is_same_code = all(second.code.get(name, value) == value for name, value in first.code.items())
    return is_same_code and first.config.backend == second.config.backend


def _describe_version(records: Sequence[Record]) -> str:
    versions = sorted({record.versions.get("keras-pong", "?") for record in records})
    code = {name: value for record in records for name, value in record.code.items()}
    start = f"Trained by keras-pong {' and '.join(versions)}"
    if all(record.config.backend == "jax" for record in records):
        start += " on JAX"
    if code.get(SHARED_SOURCE) == UNRECORDED_HASH:
        return f"{start}, which recorded no hash of its code."
    return f"{start}. Code hashes: {', '.join(f'{n} {value}' for n, value in code.items())}."


def _get_claim_rows(report: StudyResults) -> Rows:
    for claim in report.study.claims:
        verdict, evidence = report.evaluate_claim(claim)
        verdict = format_verdict(verdict)
        yield escape_text(claim.text), escape_text(claim.source), "<br>".join(evidence), verdict


def _get_arm_rows(report: StudyResults) -> Rows:
    """From the records, because the preset may have changed since they were trained."""
    # A factorial's other arms differ from its first as their names say.
    for name in list(report.study.arms)[: 1 if report.study.levels else None]:
        if not (records := report.get_records(name)):
            yield escape_text(name), verdicts.NOT_RUN, ""
            continue
        record, config = records[0], records[0].config
        settings = config.departures() | {
            key: value for key, value in record.settings.items() if key not in dict(config)
        }
        settings |= {"network": network} if (network := _get_reference(record, "network")) else {}
        changes = [
            format_code(f"{key}={format_value(value)}")
            for key, value in settings.items()
            if key not in ("seed", *OPERATIONAL_SETTINGS)
        ]
        learner = escape_text(_get_reference(record, "learner") or config.learner)
        env = escape_text(config.env_spec.describe_env())
        description = f"{learner} {format_code(config.preset)}. {env}"
        yield escape_text(name), description, ", ".join(changes)


def _get_measure_rows(report: StudyResults) -> Rows:
    for name, measure in report.study.measures.items():
        protocols = {record.protocols.get(measure.key, "") for record in report.records.values()}
        protocol = "; ".join(filter(None, [*sorted(protocols), measure.conditions]))
        label = report.describe_quantity(measure.quantity)
        if label == quantities.ENTROPY_STICK_LABEL:
            protocol = quantities.ENTROPY_STICK_PROTOCOL
        default = "Not measured" if measure.needs_agent else "The training log"
        yield escape_text(name), escape_text(label), escape_text(protocol or default)


def _get_reference(record: Record, setting: str) -> str | None:
    """The name of the run's custom `setting`: FILE.py:NAME, or a name given from Python."""
    parts = (name.partition(" ") for name in record.code)
    return next((reference for kind, _, reference in parts if kind == setting), None)


def _format_command(report: StudyResults) -> str:
    study = report.study
    name = study.name if study.is_shipped else f"{study.name}.toml"
    keywords = [
        f"{setting}=..."
        for setting in ("learner", "network")
        if any(":" not in (_get_reference(r, setting) or ":") for r in report.records.values())
    ]
    if keywords:
        arguments = [f'"{name}"', *["quick=True"] * study.is_quick, *keywords]
        return format_code(f"keras_pong.study({', '.join(arguments)})")
    return format_code(shlex.join(["keras-pong", "study", name, *["--quick"] * study.is_quick]))
