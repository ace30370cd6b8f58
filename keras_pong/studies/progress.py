"""A study's progress, as plain lines, which suit terminals, logs and notebooks alike."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from keras_pong.errors import PongError
from keras_pong.storage import checkpoint
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies.jobs import Job
from keras_pong.studies.records import RECORD_FILE_NAME

PRINT_INTERVAL_SECONDS = 20
MEASUREMENT_FRACTION = 0.1  # of a run's time, roughly
MAX_MEASUREMENT_STEPS = 20_000  # measuring does not grow with the training


class ProgressPrinter:
    """Work is counted in steps."""

    def __init__(self, jobs: Sequence[Job], store: Path) -> None:
        self.store, self.job_count = store, len(jobs)
        self.pending = {job.key: job for job in jobs}
        self.trained_steps = dict.fromkeys(self.pending, 0.0)
        self.total_work = sum(map(_estimate_work, jobs))
        self.initial_work = self._compute_remaining_work()  # earlier steps do not count as speed
        self.start_time = self.print_time = time.monotonic()

    def print_result(self, job: Job, status: str) -> None:
        del self.pending[job.key]
        self._print_line(f"{job.label}: {status}")

    def print_if_due(self) -> None:
        if time.monotonic() - self.print_time > PRINT_INTERVAL_SECONDS:
            self._print_line("running")

    def _print_line(self, status: str) -> None:
        self.print_time, remaining = time.monotonic(), self._compute_remaining_work()
        runs = f"{self.job_count - len(self.pending)}/{self.job_count} runs"
        line = f"{1 - remaining / self.total_work:4.0%}  {runs}  {status}"
        if self.pending and remaining < self.initial_work:
            elapsed = self.print_time - self.start_time
            seconds = elapsed * remaining / (self.initial_work - remaining)
            line += f"; about {timedelta(seconds=round(seconds))} left"
        print(line, flush=True)

    def _compute_remaining_work(self) -> float:
        for key, job in self.pending.items():
            # The run has not started, or on Windows its worker is replacing the file.
            with suppress(PongError, OSError):
                self.trained_steps[key] = self._read_trained_steps(job)
        return sum(_estimate_work(job) - self.trained_steps[k] for k, job in self.pending.items())

    def _read_trained_steps(self, job: Job) -> float:
        directory, budget = RunDirectory(self.store / job.key), job.settings["steps"]
        if (directory.path / RECORD_FILE_NAME).is_file():
            return budget
        logged_steps = [row["step"] for row in directory.read_rows()]
        # A slow run saves many times between two rows.
        saved_step = checkpoint.read_step(directory.checkpoint_path) or 0
        return min(max([saved_step, *logged_steps]), budget)


def _estimate_work(job: Job) -> float:
    steps = job.settings["steps"]
    return steps + min(steps * MEASUREMENT_FRACTION, MAX_MEASUREMENT_STEPS)
