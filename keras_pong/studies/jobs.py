"""A worker's job: train or resume one run, then take the measurements that it lacks."""

import functools
import gc
import importlib
import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_pong import backend
from keras_pong.errors import PongError
from keras_pong.inference.agent import Agent
from keras_pong.learners.registry import LEARNER_SPECS
from keras_pong.learners.run_config import OPERATIONAL_SETTINGS, RunConfig
from keras_pong.storage import metrics_file, model_file
from keras_pong.storage.checkpoint import DamagedCheckpointError
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies import custom_code, hashes, records
from keras_pong.studies.custom_code import CustomCode
from keras_pong.studies.hashes import PROBE_SOURCE, SHARED_SOURCE, CodeHashes
from keras_pong.studies.records import RECORD_FILE_NAME, Record, StudyData
from keras_pong.studies.study import Measure
from keras_pong.training import launch
from keras_pong.training.result import Result


@dataclass(frozen=True)
class Job:
    """Unpickling a job imports neither Keras nor a user's code."""

    key: str
    label: str
    settings: dict[str, Any]  # from `Arm.get_settings`
    code: CodeHashes
    probe_hash: str
    pickles: tuple[bytes, bytes]  # from `serialize_arm`
    init_from: Path | None  # where the worker finds the initial weights
    memory_bytes: float
    measures: list[Measure] = field(default_factory=list)


def read_record(job: Job, store: Path) -> Record | None:
    """None if the run has not finished. A damaged record is rebuilt by running the job."""
    with suppress(PongError):
        for record in records.read_data(store / job.key / RECORD_FILE_NAME).runs:
            if record.key == job.key:
                return record.drop_stale_measurements(job.probe_hash)
    return None


def run_job(job: Job, store: Path) -> None:
    """Leave a record with all of the job's measurements in the run's directory."""
    backend.start_backend(job.settings["backend"])
    _check_source(job)
    import keras

    from keras_pong.studies import probes

    config, code = custom_code.deserialize_arm(job.pickles)
    init_from = job.init_from and str(job.init_from)
    config = config.model_copy(update={"seed": job.settings["seed"], "init_from": init_from})
    directory = RunDirectory(store / job.key)
    try:
        record = read_record(job, store)
        needs_model = record and any(map(record.is_missing, job.measures))
        if record and needs_model and not _has_model(directory, record.steps):
            _move_aside(directory)
            record = None
        record = record or _create_record(job, _train(job, config, code, directory))
        if missing := [measure for measure in job.measures if record.is_missing(measure)]:
            record.probe_hash = job.probe_hash
            agent = Agent.load(directory.path)
            for key, value, protocol in probes.take_measurements(agent, missing):
                record.measured[key], record.protocols[key] = value, protocol
            _write_record(record, directory)
    finally:  # the process is reused, and must not keep every run's graphs and replay buffer
        keras.backend.clear_session()
        gc.collect()


@functools.cache
def get_loaded_source_hashes() -> CodeHashes:
    """The hashes of the code that this process has imported, whatever is edited later."""
    for name in "training.run", "training.model_builder", "studies.probes":
        importlib.import_module(f"keras_pong.{name}")
    for spec in LEARNER_SPECS.values():
        spec.load_class()
    return hashes.compute_source_hashes()


def _check_source(job: Job) -> None:
    expected = job.code | {PROBE_SOURCE: job.probe_hash}
    for name, actual in get_loaded_source_hashes().items():
        if expected.get(name, actual) != actual:
            raise PongError(
                f"the worker has other code than the study ({name} source hash {actual}, expected "
                f"{expected[name]}); give every worker the same keras-pong, and restart them "
                "after an edit"
            )


def _train(job: Job, config: RunConfig, code: CustomCode, directory: RunDirectory) -> Result:
    """The key names the directory, so any checkpoint in it has these settings and this code."""
    if (resumed_config := _get_resumed_config(config, code, directory)) is not None:
        with suppress(DamagedCheckpointError):
            return _read_finished_result(directory) or launch.resume_run(
                resumed_config, directory, (), code.learner
            )
    _move_aside(directory)
    if job.init_from:
        expected = job.code[f"init_from {job.settings['init_from']}"]
        if custom_code.compute_weights_hash(RunDirectory(job.init_from)) != expected:
            raise PongError(f"the weights in {job.init_from} have changed since the study started")
    return launch.start_run(config, directory.path, (), code.network, code.learner)


def _get_resumed_config(
    config: RunConfig, code: CustomCode, directory: RunDirectory
) -> RunConfig | None:
    """None if `directory` holds nothing that can be resumed."""
    if not directory.checkpoint_path.is_file():
        return None
    with suppress(PongError):
        overrides = config.model_dump(include=set(OPERATIONAL_SETTINGS))
        saved = launch.get_resumed_config(directory, overrides, code.learner)
        is_equal = saved.model_dump(exclude={"init_from"}) == config.model_dump(
            exclude={"init_from"}
        )
        if is_equal and (config.network != "custom" or _has_model(directory)):
            return saved
    return None


def _read_finished_result(directory: RunDirectory) -> Result | None:
    """Resuming a finished run would evaluate it again, and add that time to its `seconds`."""
    with suppress(PongError):
        match directory.read_result():
            case {"outcome": "finished", "steps": int(steps), "seconds": float(seconds)}:
                if _has_model(directory, steps):
                    return Result(directory.path, "finished", steps, seconds)
    return None


def _has_model(directory: RunDirectory, step: int | None = None) -> bool:
    """Whether the run's model can be loaded, and is from `step` if that is given."""
    try:
        directory.read_config()
        path = directory.get_model_path()
        model_file.read_model(path)
        return step in (None, model_file.read_step(path))
    except PongError:
        return False


def _move_aside(directory: RunDirectory) -> None:
    """Rename an unusable run directory, which may also hold files that a user put there."""
    if not directory.path.is_dir():
        return
    with directory.lock():  # raises if another process is training the run
        pass
    paths = (directory.path.with_suffix(f".unusable-{number}") for number in itertools.count(1))
    directory.path.rename(next(path for path in paths if not path.exists()))


def _create_record(job: Job, result: Result) -> Record:
    if result.signal:
        raise PongError("a signal stopped the run, which has been saved")
    directory = RunDirectory(result.folder)
    rows = directory.read_rows()
    names = [name for name in metrics_file.get_column_names(rows) if any(name in r for r in rows)]
    record = Record(
        key=job.key,
        outcome=result.outcome,
        steps=result.steps,
        seconds=round(result.seconds, 1),
        measured={},
        protocols={},
        hardware=_describe_worker(),
        versions=directory.read_metadata().versions,
        source_hash=job.code[SHARED_SOURCE],
        code_hashes={name: value for name, value in job.code.items() if name != SHARED_SOURCE},
        settings=job.settings,
        log={name: [row.get(name) for row in rows] for name in names},
    )
    _write_record(record, directory)
    directory.checkpoint_path.unlink(missing_ok=True)  # the largest file, and no longer needed
    return record


def _describe_worker() -> str:
    """The machine, and its accelerator if the backend uses one."""
    device = backend.describe_device()
    return records.describe_hardware() + ("" if device.startswith("CPU") else f", {device}")


def _write_record(record: Record, directory: RunDirectory) -> None:
    records.write_data(directory.path / RECORD_FILE_NAME, StudyData(runs=[record]))
