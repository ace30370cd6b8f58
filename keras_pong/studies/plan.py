"""The runs that a study needs with the code as it is now, and the records that it has of them."""

import dataclasses
from pathlib import Path

from keras_pong.studies import custom_code, hashes
from keras_pong.studies.hashes import PROBE_SOURCE, SHARED_SOURCE, CodeHashes
from keras_pong.studies.jobs import Job, read_record
from keras_pong.studies.report import Report
from keras_pong.studies.stored_runs import has_settings
from keras_pong.studies.study import Study
from keras_pong.studies.study_directory import StudyDirectory
from keras_pong.studies.tables import locate_errors
from keras_pong.training import memory


class Plan:
    def __init__(
        self, study: Study, out: Path, source_hashes: CodeHashes, extend: bool = False
    ) -> None:
        """With `extend`, the runs of the last report are kept, whatever code trained them."""
        self.study, self.directory = study, StudyDirectory(study, out)
        self.report = Report(study, self.directory.path, {})
        self.code: CodeHashes = {}
        self.arm_keys: dict[str, str] = {}  # by `Arm.definition_hash`
        self.jobs: dict[tuple[str, int], Job] = {}  # by arm and seed
        for name in study.arms:
            with locate_errors(f"{study.name}: arm {name!r}"):
                self._add_arm(name, source_hashes)
        self.kept_keys: list[str] = []
        if extend:
            self._keep_reported_runs()
        stored = {record.key: record for record in self.directory.data.runs}
        for trial, job in self.jobs.items():
            if job.key in stored:
                self.report.records[trial] = stored[job.key].drop_stale_measurements(job.probe_hash)

    def collect_records(self, store: Path, key: str | None = None) -> None:
        """Add the record of `key`, or all, from `store`, unless data.json's is more complete."""
        measures = self.study.measures.values()
        for trial, job in self.jobs.items():
            if key in (None, job.key) and (record := read_record(job, store)):
                candidates = record, self.report.records.get(trial, record)
                self.report.records[trial] = min(
                    candidates, key=lambda each: sum(map(each.is_missing, measures))
                )

    def is_complete(self, trial: tuple[str, int]) -> bool:
        record = self.report.records.get(trial)
        return record is not None and not any(map(record.is_missing, self.study.measures.values()))

    def write_data(self) -> None:
        """Until there is a record to show, the directory keeps its earlier results."""
        if self.report.records:
            self.directory.write_data(self.report, self.code, self.arm_keys, self.kept_keys)

    def _keep_reported_runs(self) -> None:
        """A run that has its arm's present settings and every measurement needs no job."""
        for (name, seed), record in self.directory.read_report().records.items():
            arm = self.study.arms[name]
            is_complete = not any(map(record.is_missing, self.study.measures.values()))
            if is_complete and has_settings(record, arm, self.arm_keys[arm.definition_hash]):
                self.report.records[name, seed] = record
                self.kept_keys.append(record.key)
                del self.jobs[name, seed]

    def _add_arm(self, name: str, source_hashes: CodeHashes) -> None:
        arm = self.study.arms[name]
        assert arm.config is not None and arm.code is not None, "the study has no code loaded"
        config = arm.config
        code = {key: source_hashes[key] for key in (SHARED_SOURCE, config.learner)}
        code |= arm.code.hashes
        self.code |= code
        self.arm_keys[arm.definition_hash] = hashes.compute_arm_key(arm.get_settings(0), code)
        template = Job(
            key="",
            label="",
            settings={},
            code=code,
            probe_hash=source_hashes[PROBE_SOURCE],
            pickles=custom_code.serialize_arm(config, arm.code),
            init_from=Path(config.init_from) if config.init_from else None,
            memory_bytes=memory.BACKEND_BYTES + sum(memory.estimate_memory(config).values()),
        )
        for seed in self.study.seeds:
            settings = arm.get_settings(self.study.get_run_seed(name, seed))
            key = hashes.compute_run_key(config.learner, settings, code)
            self.jobs[name, seed] = dataclasses.replace(
                template, key=key, label=f"{name}, seed {seed}", settings=settings, measures=[]
            )
