"""The interface through which a study's jobs run, on this machine or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from keras_pong.studies.jobs import Job

# For the libraries that size their thread pools from the environment.
SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    "1",
)


class JobResult(NamedTuple):
    job: Job
    error: BaseException | None


class Executor(ABC):
    """Runs `jobs`, and leaves the directory of each finished run in `store`."""

    def __init__(self, jobs: Sequence[Job], store: Path) -> None:
        self.jobs, self.store = jobs, store

    @abstractmethod
    def describe_workers(self) -> str:
        """One sentence for the user."""

    @abstractmethod
    def run_jobs(self) -> Generator[JobResult | None]:
        """Yield each job's result, and None at least once a second. Closing stops the jobs."""
