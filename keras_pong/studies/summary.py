"""An index in words: tables and figures that a README.toml selects from the studies' results."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from keras_pong.config.settings import Settings
from keras_pong.errors import PongError
from keras_pong.plotting import figures
from keras_pong.storage import files, output_paths
from keras_pong.studies import pages, study_file, verdicts
from keras_pong.studies.estimates import estimate_terms, get_weights
from keras_pong.studies.markdown import escape_text, format_table
from keras_pong.studies.results import StudyResults
from keras_pong.studies.rules import parse_terms
from keras_pong.studies.summary_figure import FigureKeys, draw_comparison
from keras_pong.studies.tables import Table, check_known, check_names, locate_errors

SUMMARY_FILE_NAME = "README.toml"
# {EXPRESSION:FORMAT} is the mean of a rule's left side; {EXPRESSION:FORMAT:ci} adds its interval.
_PLACEHOLDER = re.compile(r"\{([^{}:]+):([^{}:]+)(:ci)?\}")
_ROW_COLUMNS = ("Claim", "The source", "We measure", "Runs", "Verdict")
_STUDY_COLUMNS = ("Study", "Question", "Settled", "Inconclusive", "Not run")


class _FileKeys(Settings):
    figures: dict[str, Table] = Field(default={})  # by file name, without the suffix
    tables: dict[str, list[Table]] = Field(default={})  # the rows, by heading


class _RowKeys(Settings):
    study: str = ""
    claim: str = ""  # a part of the claim's text that no other claim of the study has
    text: str = ""
    source: str | None = None  # by default the claim's own
    finding: str = ""  # with placeholders
    margin_format: str = "g"


def write_summary(out: Path, reports: Sequence[StudyResults]) -> str:
    """Draw the figures of `out`'s README.toml, and return the Markdown of its tables."""
    path, by_name = out / SUMMARY_FILE_NAME, {report.study.name: report for report in reports}
    parts = []
    with locate_errors(str(path)):
        keys = _FileKeys(**study_file.parse_toml(files.read_text(path)))
        for heading, tables in keys.tables.items():
            rows = [_format_row(_RowKeys(**table), by_name) for table in tables]
            parts += [f"## {escape_text(heading)}", format_table(_ROW_COLUMNS, rows)]
        check_names("figure", keys.figures)
        for name, table in keys.figures.items():
            figure_keys, figure_path = FigureKeys(**table), out / f"{name}.png"
            check_known("study", figure_keys.study, by_name)
            is_own = figures.is_own_figure(figure_path)
            output_paths.check_output_path(figure_path, figures.FORMATS, is_own)
            figure = draw_comparison(by_name[figure_keys.study], figure_keys)
            figures.save_figure(figure, figure_path)
    study_rows = [_format_study(report) for report in reports]
    return "\n\n".join([*parts, "## All studies", format_table(_STUDY_COLUMNS, study_rows)])


def _format_row(keys: _RowKeys, reports: Mapping[str, StudyResults]) -> tuple[str, ...]:
    check_known("study", keys.study, reports)
    report = reports[keys.study]
    study = report.study
    claims = [claim for claim in study.claims if keys.claim in claim.text]
    if len(claims) != 1:
        raise PongError(f"{len(claims)} claims of {study.name} contain {keys.claim!r}; expected 1")
    (claim,) = claims
    source = escape_text(claim.source if keys.source is None else keys.source)
    text, verdict = escape_text(keys.text or claim.text), report.evaluate_claim(claim).verdict
    seeds = verdicts.select_seeds(claim, study, report.values)
    if (estimate := estimate_terms(claim.terms, study, report.values, seeds)) is None:
        return text, source, "", "0", verdict
    run_count = estimate.seed_count * len({arm for arm, _ in get_weights(claim.terms, study)})
    finding = _PLACEHOLDER.sub(lambda match: _format_value(match, report, seeds), keys.finding)
    if claim.margin:
        verdict = verdict.replace(f"{claim.margin:g}", format(claim.margin, keys.margin_format))
    runs = f"[{run_count}]({study.directory_name}/{pages.PAGE_NAME})"
    return text, source, escape_text(finding), runs, pages.format_verdict(verdict)


def _format_value(match: re.Match[str], report: StudyResults, seeds: Sequence[int]) -> str:
    expression, spec, has_interval = match.groups()
    study = report.study
    try:
        terms = parse_terms(expression)
        study_file.check_terms(terms, study.arms, study.measures, study.levels)
        if (estimate := estimate_terms(terms, study, report.values, seeds)) is None:
            return "(not measured)"
        text = format(estimate.mean, spec)
        if has_interval and estimate.interval:
            text += " ({} to {})".format(*(format(end, spec) for end in estimate.interval))
    except ValueError as error:
        raise PongError(f"cannot read the placeholder {match[0]}: {error}") from None
    return text.replace("-", "\N{MINUS SIGN}")


def _format_study(report: StudyResults) -> tuple[str, ...]:
    study, outcomes = report.study, list(report.verdicts.values())
    open_counts = [outcomes.count(each) for each in (verdicts.INCONCLUSIVE, verdicts.NOT_RUN)]
    name = escape_text(study.name)
    link = f"[{name}]({study.directory_name}/{pages.PAGE_NAME})" if report.records else name
    counts = len(outcomes) - sum(open_counts), *open_counts
    return link, escape_text(study.title), *(str(count or "") for count in counts)
