"""The record of a finished run, and the files that hold records. Every stored key is a literal."""

import json
import platform
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from pydantic import BaseModel, Field, ValidationError

from keras_pong.errors import PongError
from keras_pong.learners.registry import LEARNER_SPECS
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import files
from keras_pong.studies import quantities
from keras_pong.studies.hashes import SHARED_SOURCE, CodeHashes
from keras_pong.studies.study import Measure

FORMAT_VERSION = 2  # of these files, independent of a run directory's
RECORD_FILE_NAME = "record.json"  # in a run directory
DATA_FILE_NAME = "data.json"  # in a study's directory
UNRECORDED_HASH = "unrecorded"


class Record(BaseModel):
    """Small enough to publish, and sufficient to redraw a study."""

    key: str = Field(alias="key")  # also the name of the run's directory in the store
    outcome: str = Field(alias="outcome")
    steps: int = Field(alias="steps")
    seconds: float = Field(alias="seconds")
    measured: dict[str, float | None] = Field(alias="measured")  # by `Measure.key`
    protocols: dict[str, str] = Field(alias="protocols")  # likewise
    hardware: str = Field(alias="hardware")
    versions: dict[str, str] = Field(alias="versions")
    source_hash: str | None = Field(default=None, alias="source_hash")  # of the shared source
    code_hashes: CodeHashes = Field(default={}, alias="code_hashes")  # the rest; none in format 1
    probe_hash: str | None = Field(default=None, alias="probe_hash")  # of what gave `measured`
    settings: dict[str, Any] = Field(alias="settings")
    log: dict[str, list[float | None]] = Field(alias="log")  # the columns of metrics.csv

    @property
    def code(self) -> CodeHashes:
        return {SHARED_SOURCE: self.source_hash or UNRECORDED_HASH} | self.code_hashes

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: np.array(self.log.get(name, []), float) for name in ("step", *self.log)}

    @cached_property
    def config(self) -> RunConfig:
        """The built-in settings. One that the record predates had its field's default."""
        spec = LEARNER_SPECS.get(self.key.partition("-")[0])
        if spec is None:
            raise PongError(f"the run key {self.key!r} does not start with a learner's name")
        fields = spec.config_class.model_fields
        return spec.config_class(
            **{name: self.settings.get(name, field.default) for name, field in fields.items()}
        )

    def is_missing(self, measure: Measure) -> bool:
        has_agent = self.outcome != "diverged"
        return measure.needs_agent and has_agent and measure.key not in self.measured

    def get_value(self, measure: Measure) -> float | None:
        if measure.needs_agent:
            return self.measured.get(measure.key)
        own = {"diverged": self.outcome == "diverged", "steps": self.steps, "seconds": self.seconds}
        if measure.quantity in own:
            return float(own[measure.quantity])
        return quantities.compute_from_log(measure.quantity, self.columns, self.config)

    def drop_stale_measurements(self, probe_hash: str) -> Record:
        """A copy without measurements, unless the code with `probe_hash` took them."""
        if self.probe_hash == probe_hash or not self.measured:
            return self
        return self.model_copy(update={"measured": {}, "protocols": {}, "probe_hash": None})

    def contains(self, other: Record) -> bool:
        """Whether this is the same run as `other`, with at least its measurements."""
        is_same_run = (self.key, self.seconds, self.log) == (other.key, other.seconds, other.log)
        has_same_probes = self.probe_hash == other.probe_hash or not other.measured
        return is_same_run and has_same_probes and other.measured.items() <= self.measured.items()


class StudyData(BaseModel):
    """The contents of data.json. Of several `runs` with one key, the last is the current one."""

    # The study's file, relative to data.json's directory.
    study_file: str | None = Field(default=None, alias="study_file")
    # The versions of the code with which the study was last run.
    code: CodeHashes = Field(default={}, alias="code")
    # From `Arm.definition_hash` to the `compute_arm_key` that it last gave.
    arms: dict[str, str] = Field(default={}, alias="arms")
    # The keys of runs that `extend` kept in the report, whatever code trained them.
    kept: list[str] = Field(default=[], alias="kept")
    runs: list[Record] = Field(alias="runs")


def read_data(path: Path) -> StudyData:
    """Empty if there is no such file."""
    if not path.is_file():
        return StudyData(runs=[])
    text = files.read_text(path)
    try:
        values = json.loads(text)
        version = values["format_version"]
        if version in range(1, FORMAT_VERSION + 1):
            data = StudyData.model_validate(values)
            for record in data.runs:
                if {*map(len, record.log.values())} - {len(record.log.get("step", ()))}:
                    raise ValueError(f"the log of {record.key} has columns of unequal length")
            return data
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        reason = repr(error) if isinstance(error, KeyError) else str(error)
        if isinstance(error, ValidationError):
            detail = error.errors()[0]
            reason = f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}"
        raise PongError(
            f"{path} is damaged, or is not a study's data ({reason}); move it"
        ) from None
    raise PongError(f"{path} has format version {version!r}: update keras-pong")


def write_data(path: Path, data: StudyData) -> None:
    """One run per line, which keeps both the file and its diffs small."""
    header = data.model_dump(by_alias=True, exclude_defaults=True, exclude={"runs"})
    header_text = json.dumps({"format_version": FORMAT_VERSION} | header).removesuffix("}")
    lines = (run.model_dump_json(by_alias=True, exclude_defaults=True) for run in data.runs)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(path, f'{header_text}, "runs": [\n{",\n".join(lines)}\n]}}\n')


def describe_hardware() -> str:
    name, cpu_info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if cpu_info.is_file():  # on Linux, `platform` knows only the architecture
        lines = cpu_info.read_text(encoding="utf-8").splitlines()
        models = (line for line in lines if line.startswith("model name"))
        name = next(models, f":{name}").partition(":")[2].strip()
    return f"{name}, {psutil.cpu_count()} cores, {platform.system()}"
