"""A study's directory in `out`: reading and writing its files, and replacing no one else's."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from keras_pong.errors import PongError, SettingError
from keras_pong.plotting import figures
from keras_pong.storage import files
from keras_pong.studies import pages, records, study_file
from keras_pong.studies.hashes import CodeHashes, compute_json_hash
from keras_pong.studies.records import DATA_FILE_NAME, StudyData
from keras_pong.studies.report import Report
from keras_pong.studies.stored_runs import select_records
from keras_pong.studies.study import Study

_CHECKSUM_LINE = "\n<!-- Written by keras-pong study. Checksum: {} -->\n"


class StudyDirectory:
    def __init__(self, study: Study, out: Path) -> None:
        self.study, self.path = study, out / study.directory_name
        self.data_path, self.copy_path = (
            self.path / DATA_FILE_NAME,
            self.path / f"{study.name}.toml",
        )
        self.page_path, self.figure_path = (
            self.path / pages.PAGE_NAME,
            self.path / pages.FIGURE_NAME,
        )
        self.data = records.read_data(self.data_path)

    def read_report(self) -> Report:
        """The study with its stored runs, as it was last run."""
        return Report(self.study, self.path, select_records(self.study, self.data))

    def check_writable(self) -> None:
        """Raise `SettingError` if writing would replace a user's file, or another study's."""
        if self.path.exists() and not self.path.is_dir():
            raise SettingError("out", self.path, "{value} is a file; choose another {field}")
        page = files.read_text(self.page_path) if self.page_path.is_file() else None
        # Format 1 marked neither its page nor its figure.
        has_format_1_runs = any(not record.code_hashes for record in self.data.runs)
        is_format_1 = has_format_1_runs and (page is None or _is_format_1_page(page))
        is_own = {
            self.page_path: is_format_1 or _has_valid_checksum(page or ""),
            self.figure_path: is_format_1 or figures.is_own_figure(self.figure_path),
            self.copy_path: self.study.is_shipped
            or bool(self.data.runs)
            or self._is_copy_current(),
        }
        for path in (path for path in is_own if path.exists() and not is_own[path]):
            template = (
                "{value} was edited, or was not written by this study, and would be replaced; "
                "move it, or choose another {field}"
            )
            raise SettingError("out", path, template)
        if self._belongs_to_other_study():
            template = (
                "{value} holds another study with the same file name ({other}); rename your file, "
                "or choose another {field}"
            )
            other = self._find_study_file() or f"if not, delete its {self.copy_path.name}"
            raise SettingError("out", self.path, template, other=other)

    def write_data(
        self,
        report: Report,
        code: CodeHashes,
        arm_keys: Mapping[str, str],
        kept_keys: Collection[str],
    ) -> None:
        """Add the report's records. Those that it no longer uses are kept, before them."""
        current = {record.key: record for record in report.get_records()}
        unused = [
            record
            for record in self.data.runs
            if not (record.key in current and current[record.key].contains(record))
        ]
        source = None
        if not self.study.is_shipped:
            source = self._find_study_file() or self.study.path.resolve()
            with suppress(ValueError):  # on Windows, they may be on different drives
                source = Path(os.path.relpath(source, self.path.resolve()))
        self.data = StudyData(
            study_file=source.as_posix() if source else None,
            code=self.data.code | code,
            arms=self.data.arms | dict(arm_keys),
            kept=sorted(set(kept_keys)),
            runs=[*unused, *current.values()],
        )
        records.write_data(self.data_path, self.data)
        self._write_copy()

    def write_report(self, report: Report) -> None:
        """The copy is updated too, because the index reads its claims from there."""
        self.check_writable()  # again: training may have taken hours
        text, figure = pages.format_page(report), report.figure()
        self._write_copy()
        figures.save_figure(figure, self.figure_path)
        files.write_text(self.page_path, text + _CHECKSUM_LINE.format(compute_json_hash(text)))

    def _write_copy(self) -> None:
        if not (self.study.is_shipped or self._is_copy_current()):
            files.write_text(self.copy_path, self.study.text)

    def _is_copy_current(self) -> bool:
        """The study's own file is never rewritten, even if it was edited during the training."""
        path = self.copy_path
        return path.is_file() and (
            path.resolve() == self.study.path.resolve() or files.read_text(path) == self.study.text
        )

    def _find_study_file(self) -> Path | None:
        """The file from which this directory's study was run, if it is recorded and exists."""
        path = self.path.resolve() / (self.data.study_file or "")
        return path.resolve() if path.is_file() else None

    def _belongs_to_other_study(self) -> bool:
        if self.study.is_shipped or not self.data.runs or self._is_copy_current():
            return False
        if path := self._find_study_file():
            return not (self.study.path.exists() and path.samefile(self.study.path))
        return self.copy_path.is_file() and not _is_revision(self.study, self.copy_path)


def _is_revision(study: Study, copy_path: Path) -> bool:
    """For a file that was moved, or not recorded: whether most of what identifies it is kept."""
    try:
        old = study_file.load_study(copy_path, study.is_quick, import_code=False)
    except PongError:
        return False
    old_claims, claims = ({claim.text for claim in each.claims} for each in (old, study))
    has_same_claims = bool(old_claims & claims) or not old_claims
    has_same_title = old.title == study.title != study.name  # the default title shows nothing
    return sum([has_same_title, old.arms.keys() <= study.arms.keys(), has_same_claims]) >= 2


def _is_format_1_page(text: str) -> bool:
    return pages.FIGURE_LINK in text and _CHECKSUM_LINE.partition("{")[0] not in text


def _has_valid_checksum(text: str) -> bool:
    match = re.fullmatch("(?s)(.*)" + _CHECKSUM_LINE.format(r"(\w+)"), text)
    return match is not None and match[2] == compute_json_hash(match[1])
