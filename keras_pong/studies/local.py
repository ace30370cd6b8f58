"""Jobs on this machine: one long-lived worker process per core."""

import os
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

import psutil

from keras_pong import system
from keras_pong.studies.executor import (
    SINGLE_THREAD_VARIABLES,
    Executor,
    JobResult,
)
from keras_pong.studies.jobs import Job, run_job
from keras_pong.system import scope_environment

with scope_environment():  # joblib sets KMP_INIT_AT_FORK
    from joblib.externals import loky

POLL_SECONDS = 1.0
MIN_WORKER_BYTES = 1.6e9  # TensorFlow, and the paper's replay buffer


class LocalExecutor(Executor):
    def __init__(self, jobs: Sequence[Job], store: Path, worker_count: int | None = None) -> None:
        """By default one worker per core, as far as the available memory allows."""
        super().__init__(jobs, store)
        worker_bytes = max(MIN_WORKER_BYTES, *(job.memory_bytes for job in jobs))
        limit = min(system.get_core_count(), int(system.get_available_memory() // worker_bytes))
        self.worker_count = min(worker_count or max(limit, 1), len(jobs))

    def describe_workers(self) -> str:
        return f"Running {self.worker_count} at a time, in {self.store}."

    def run_jobs(self) -> Generator[JobResult | None]:
        """Each worker is a pool of its own, because a process that dies breaks its whole pool."""
        pending = deque(self.jobs)
        # A single run may do two operations at once. Each has one thread, so results are equal.
        core_count = min(2, system.get_core_count()) if len(self.jobs) == 1 else 1
        variables = SINGLE_THREAD_VARIABLES | {"TF_NUM_INTEROP_THREADS": str(core_count)}
        running: dict[Future, tuple[Job, loky.ProcessPoolExecutor]] = {}
        with tempfile.TemporaryDirectory(prefix="keras-pong-") as temporary_directory:
            sentinel_path = Path(temporary_directory, "running")
            sentinel_path.touch()
            pools = []

            def submit_next(pool: loky.ProcessPoolExecutor | None = None) -> None:
                if pool is None:
                    arguments = os.getpid(), sentinel_path, core_count
                    pool = loky.ProcessPoolExecutor(
                        1, initializer=_initialize_worker, initargs=arguments, env=variables
                    )
                    pools.append(pool)
                job = pending.popleft()
                running[pool.submit(run_job, job, self.store.resolve())] = job, pool

            try:
                for _ in range(self.worker_count):
                    submit_next()
                while running:
                    for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                        (job, pool), error = running.pop(future), future.exception()
                        # A process can load only one backend.
                        if (
                            pending
                            and pending[0].settings["backend"] == job.settings["backend"]
                            and not isinstance(error, loky.BrokenProcessPool)
                        ):
                            submit_next(pool)
                        elif pending:
                            pool.shutdown()
                            submit_next()
                        yield JobResult(job, error)
                    yield None
            finally:
                if running:
                    sentinel_path.unlink()
                for pool in pools:
                    pool.shutdown()


def _initialize_worker(parent_pid: int, sentinel_path: Path, core_count: int) -> None:
    system.limit_cores(core_count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    threading.Thread(target=_monitor_parent, args=(parent_pid, sentinel_path), daemon=True).start()


def _monitor_parent(parent_pid: int, sentinel_path: Path) -> None:
    """Terminate when the parent stops or is killed. A run in progress saves first."""
    while True:
        time.sleep(0.3)
        try:
            is_alive = psutil.Process(parent_pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            is_alive = False
        if not (is_alive and sentinel_path.exists()):
            signal.raise_signal(signal.SIGTERM)
