"""A study's worker processes on this machine."""

import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import helpers
import psutil
import pytest
from study_helpers import write_custom_study, write_study

import keras_pong
from keras_pong import system
from keras_pong.storage import checkpoint
from keras_pong.studies.local import LocalExecutor

STORE = Path("runs/studies/_runs")
# Its classes are in `__main__`, as those of a notebook's cells are.
SCRIPT = """
import os
import keras_pong
from keras_pong import system

class CellConfig(keras_pong.DQNConfig):
    offset: int = 0

class CellDQN(keras_pong.DQN):
    config_class = CellConfig

    def get_metrics(self):
        return super().get_metrics() | {"cores": system.get_core_count() + self.config.offset}

environment = dict(os.environ)
report = keras_pong.study("mine.toml", learner=CellDQN, workers=1)
import keras_pong.studies.cluster
print(report.failures, report.values("offset=10", "cores"), environment == dict(os.environ))
"""


@pytest.mark.parametrize(
    ("available", "run_bytes", "expected"),
    [(4e9, 1e9, 2), (1e9, 1e9, 1), (9e9, 3e9, 3), (1e12, 1e9, 8)],
)
def test_default_worker_count(monkeypatch, available, run_bytes, expected):
    monkeypatch.setattr(system, "get_core_count", lambda: 8)
    monkeypatch.setattr(system, "get_available_memory", lambda: available)
    jobs = [SimpleNamespace(memory_bytes=run_bytes)] * 20
    assert LocalExecutor(jobs, STORE).worker_count == expected


@pytest.mark.slow
def test_notebook_learner_runs_on_one_core(tmp_path):
    write_study(tmp_path, "[grid]\noffset = [0, 10]\n[measure]\ncores = {}")
    environment = {k: v for k, v in os.environ.items() if k != "KMP_INIT_AT_FORK"}
    command = [sys.executable, "-c", SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.stdout.endswith("[] {1: 11.0} True\n"), process.stdout + process.stderr


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs the jax extra")
def test_registered_layer_on_each_backend(tmp_path):
    """One worker at a time, so its process must be replaced. Measuring loads the saved model."""
    body = (
        '[grid]\nbackend = ["tensorflow", "jax"]\n[measure]\nscore = { episodes = 2 }\non_jax = {}'
    )
    report = keras_pong.study(write_custom_study(tmp_path / "work", body), workers=1)
    assert report.failures == []
    assert [report.values(arm, "on_jax") for arm in report.study.arms] == [{1: 0}, {1: 1}]
    assert [report.values(arm, "score") for arm in report.study.arms] == [{1: 5}, {1: 5}]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends Ctrl-C as a signal")
def test_killed_worker_and_ctrl_c(tmp_path):
    path = write_study(tmp_path, steps=10**8)
    command = [sys.executable, "-m", "keras_pong", "study", path, "--workers", "1"]

    def find_logged_runs():
        paths = STORE.glob("*/metrics.csv")
        return [p.parent for p in paths if p.parent != first and helpers.read_rows(p.parent)]

    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as study:
        try:
            first = helpers.wait_until(lambda: next(STORE.glob("*/config.json"), None)).parent
            max(study.children(), key=lambda child: child.memory_info().rss).kill()
            (second,) = helpers.wait_until(find_logged_runs)
            workers = study.children()
            study.send_signal(signal.SIGINT)
            output = study.communicate(timeout=120)[0]
        finally:
            if study.poll() is None:
                study.kill()
    assert study.returncode == 130
    assert "a, seed 1: failed" in output and "resumes from here" in output
    assert checkpoint.read_step(second / "checkpoint.zst") >= 100
    helpers.wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
