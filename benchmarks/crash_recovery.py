"""Kill a run at random moments, resume it each time, and check that nothing was lost.

    python benchmarks/crash_recovery.py --kills 50

The run is small and saves almost without pause, so that many kills land inside a save. At the
end its weights, optimiser, replay and metrics must equal those of a run that was not interrupted.
"""

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import zstandard

from keras_pong import DQNConfig
from keras_pong.config.metrics import Row
from keras_pong.storage import config_file, files
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import launch
from keras_pong.training.trainer import Callback, Trainer

CONFIG = DQNConfig(
    preset="paper",
    network="blog",
    white_level=255,
    height=16,
    width=16,
    games=4,
    frame_skip=4,
    replay_size=200,
    batch_size=8,
    learning_rate=1e-3,
    warmup_steps=0,
    sync_every=7,
    log_every=20,
    evaluate_every=0,
    evaluation_episodes=0,
    steps=10**9,  # it ends when a `ProgressMonitor` stops it
    save_seconds=0.02,
)
# A fork server saves each process the import of Keras. It never runs a network itself.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")


class ProgressMonitor(Callback):
    """Shows another process how far a run has got, and stops the run at `last_step`."""

    def __init__(self, last_step: int = CONFIG.steps) -> None:
        self.last_step = last_step
        # Without locks, which a killed process would never release.
        self.step, self.saved_step, self.rows = (PROCESSES.RawValue("q") for _ in range(3))

    def on_step(self, trainer: Trainer) -> None:
        self.step.value = trainer.step_count

    def on_save(self, trainer: Trainer) -> None:
        self.saved_step.value = trainer.step_count

    def on_log(self, trainer: Trainer, row: Row) -> None:
        self.rows.value += 1
        trainer.should_stop |= row["step"] >= self.last_step


def start_process(
    config: DQNConfig, directory: RunDirectory, monitor: ProgressMonitor
) -> BaseProcess:
    process = PROCESSES.Process(
        target=launch.resume_run, args=(config, directory, [monitor]), daemon=True
    )
    process.start()
    return process


def create_directory(path: Path) -> RunDirectory:
    directory = RunDirectory.create(CONFIG, path)
    text = config_file.format_config(CONFIG, config_file.RunMetadata())
    files.write_text(directory.config_path, text)
    return directory


def read_checkpoint(directory: RunDirectory) -> tuple[int, bytes]:
    """Its step, and the bytes of all its arrays."""
    if not directory.checkpoint_path.exists():
        return 0, b""
    with zstandard.open(directory.checkpoint_path, "rb") as stream:
        header, _, arrays = stream.read().partition(b"\n")
    return json.loads(header)["values"]["learner/step_count"], arrays


def read_rows(directory: RunDirectory) -> list[list[str]]:
    """The cells of metrics.csv, without `seconds`. No row may be torn, repeated or missing."""
    text = directory.metrics_path.read_text()
    header, *rows = (line.split(",") for line in text.splitlines())
    is_intact = text.endswith("\n") and all(len(row) == len(header) for row in rows)
    check_condition(is_intact, "metrics.csv has a torn row")
    expected = [str(CONFIG.log_every * (i + 1)) for i in range(len(rows))]
    check_condition([row[0] for row in rows] == expected, "metrics.csv repeats or skips a row")
    return [[row[0], *row[2:]] for row in rows]


def kill_once(directory: RunDirectory, rng: random.Random) -> tuple[int, bool]:
    """Resume the run and kill it. Return the steps lost, and whether a file was half written."""
    monitor, start_time = ProgressMonitor(), time.time()
    process = start_process(CONFIG, directory, monitor)
    if rng.random() < 0.8:  # the other kills land while the run is starting up
        while process.is_alive() and not monitor.rows.value:
            time.sleep(0.01)
    time.sleep(rng.uniform(0, 0.4))
    check_condition(process.is_alive(), "the run could not be resumed")
    process.kill()
    process.join()

    step, _ = read_checkpoint(directory)
    check_condition(step >= monitor.saved_step.value, "a finished save was lost")
    if directory.metrics_path.exists():
        read_rows(directory)
    partials = directory.path.glob(files.PARTIAL_PREFIX + "*")  # some may be an earlier kill's
    inside_save = any(path.stat().st_mtime > start_time for path in partials)
    return max(monitor.step.value - step, 0), inside_save


def finish_run(
    directory: RunDirectory, last_step: int
) -> tuple[tuple[int, bytes], list[list[str]]]:
    process = start_process(CONFIG.changed(save_seconds=60), directory, ProgressMonitor(last_step))
    process.join()
    check_condition(process.exitcode == 0, "the run could not be finished")
    return read_checkpoint(directory), read_rows(directory)


def check_condition(condition: bool, failure: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50, help="how many [50]")
    parser.add_argument("--seed", type=int, default=0, help="chooses the moments [0]")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    if sys.platform == "linux":
        os.environ |= {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}
        PROCESSES.set_forkserver_preload(["keras_pong.training.run"])

    with tempfile.TemporaryDirectory() as parent:
        killed, control = (create_directory(Path(parent, name)) for name in ("killed", "spared"))
        max_steps_lost = inside_saves = 0
        for kill in range(1, arguments.kills + 1):
            lost, is_inside_save = kill_once(killed, rng)
            max_steps_lost, inside_saves = max(max_steps_lost, lost), inside_saves + is_inside_save
            print(f"Kill {kill}: {lost} steps lost{', inside a save' * is_inside_save}", flush=True)
        last_step = read_checkpoint(killed)[0] + 100
        is_equal = finish_run(killed, last_step) == finish_run(control, last_step)
        check_condition(is_equal, "the killed run differs from the uninterrupted one")
    print(
        f"{arguments.kills} kills, {inside_saves} inside a save, at most {max_steps_lost} steps "
        "lost. No row was torn or repeated. The run is bit-identical to an uninterrupted one."
    )


if __name__ == "__main__":
    main()
