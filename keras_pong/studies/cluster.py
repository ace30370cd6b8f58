"""Jobs on a Dask cluster, whose workers share no disk with this machine."""

import dataclasses
import json
import tempfile
import threading
import time
from asyncio import CancelledError
from collections.abc import Generator, Sequence
from pathlib import Path

from keras_pong import backend, system
from keras_pong.errors import PongError
from keras_pong.storage import files
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies.executor import (
    SINGLE_THREAD_VARIABLES,
    Executor,
    JobResult,
)
from keras_pong.studies.jobs import Job, read_record, run_job
from keras_pong.studies.records import RECORD_FILE_NAME
from keras_pong.system import scope_environment

with scope_environment():
    import distributed

CONNECT_TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.25
USABLE_MEMORY_FRACTION = 0.8  # of a worker's limit; Dask pauses it there, and kills it at 0.95
# The files that are sent to and from a worker. The record is last: it marks a run as finished.
ARTIFACT_NAMES = ("config.json", "metrics.csv", "result.json", "model.keras", RECORD_FILE_NAME)
_JOB_LOCK = threading.Lock()  # a worker may have several threads, and jobs share Keras's state

type Artifacts = dict[str, bytes]


class DaskExecutor(Executor):
    def __init__(self, jobs: Sequence[Job], store: Path, address: str) -> None:
        super().__init__(jobs, store)
        self.address = address
        if len(backends := sorted({job.settings["backend"] for job in jobs})) > 1:
            raise PongError(
                f"the arms use the backends {' and '.join(backends)}, and a Dask worker can load "
                "only one; select one backend's arms at a time, and restart the workers in between"
            )

    def describe_workers(self) -> str:
        return f"Running on the cluster at {self.address}; it needs workers."

    def run_jobs(self) -> Generator[JobResult | None]:
        """The scheduler itself resubmits the job of a worker that dies."""
        try:
            client = distributed.Client(
                self.address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise PongError(f"cannot reach a Dask scheduler at {self.address}: {error}") from None
        with client:
            running = {}
            for index, job in enumerate(self.jobs):
                # An unfinished run starts again.
                is_finished = read_record(job, self.store) is not None
                run = _read_artifacts(self.store / job.key) if is_finished else {}
                initial = _read_artifacts(job.init_from) if job.init_from else {}
                options = {"pure": False, "priority": -index}
                running[client.submit(run_remote_job, job, run, initial, **options)] = job
            while running:
                time.sleep(POLL_SECONDS)
                for future in [future for future in running if future.done()]:
                    job, failure = running.pop(future), None
                    try:
                        artifacts = future.result()
                    except (Exception, CancelledError) as error:  # cancelled: no scheduler
                        failure = error
                    else:
                        _write_artifacts(self.store / job.key, artifacts)
                    future.release()  # otherwise the cluster holds every model until the end
                    yield JobResult(job, failure)
                yield None


def run_remote_job(job: Job, run: Artifacts, initial: Artifacts) -> Artifacts:
    """`run_job` on a worker, given the files of the `run` so far and of its `initial` weights."""
    check_memory_limit(job, distributed.get_worker().memory_manager.memory_limit)
    with _JOB_LOCK, tempfile.TemporaryDirectory(prefix="keras-pong-") as temporary_directory:
        system.limit_cores(1)
        with scope_environment(SINGLE_THREAD_VARIABLES):
            backend.start_backend(job.settings["backend"])
        store = Path(temporary_directory)
        if run:
            _write_artifacts(store / job.key, run)
        if initial:
            _write_artifacts(store / "initial", initial)
        run_job(dataclasses.replace(job, init_from=store / "initial" if initial else None), store)
        artifacts = _read_artifacts(store / job.key)
    if initial:  # the path on the study's machine, instead of the temporary one
        config = json.loads(artifacts["config.json"]) | {"init_from": str(job.init_from)}
        artifacts["config.json"] = f"{json.dumps(config, indent=2)}\n".encode()
    return artifacts


def check_memory_limit(job: Job, limit: float | None) -> None:
    """By default Dask limits a worker to one core's share of the memory, and kills it there."""
    if limit and job.memory_bytes > USABLE_MEMORY_FRACTION * limit:
        raise PongError(
            f"this run needs about {job.memory_bytes / 1e9:,.1f} GB, too near its Dask worker's "
            f"limit of {limit / 1e9:,.1f} GB; start the workers with --memory-limit 0"
        )


def _read_artifacts(path: Path) -> Artifacts:
    return {name: (path / name).read_bytes() for name in ARTIFACT_NAMES if (path / name).is_file()}


def _write_artifacts(path: Path, artifacts: Artifacts) -> None:
    directory = RunDirectory(path)
    path.mkdir(parents=True, exist_ok=True)
    with directory.lock():
        for name in filter(artifacts.__contains__, ARTIFACT_NAMES):
            with files.atomic_write(path / name) as partial:
                partial.write_bytes(artifacts[name])
        directory.checkpoint_path.unlink(missing_ok=True)  # of an earlier, local attempt
