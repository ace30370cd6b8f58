"""Studies on a Dask cluster, which the tests start on the loopback interface."""

import importlib.util
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import distributed
import helpers
import pytest
from study_helpers import write_custom_study, write_study

import keras_pong
from keras_pong.studies.cluster import DaskExecutor, check_memory_limit

STORE = Path("runs/studies/_runs")
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
WORKER_FLAGS = "--nthreads", "1", "--no-nanny", "--memory-limit", "0"


@pytest.mark.slow
def test_custom_code_on_cluster_with_killed_worker(tmp_path):
    with ExitStack() as stack:

        def start_process(name, kind, *arguments):
            directory = tmp_path / name  # in place of a disk of its own
            directory.mkdir()
            command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *LOOPBACK, *arguments]
            environment = os.environ | {"TMPDIR": str(directory)}
            process = subprocess.Popen(command, cwd=directory, env=environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        threads = stack.enter_context(ThreadPoolExecutor())
        info_path = tmp_path / "scheduler.json"
        start_process("scheduler", "scheduler", "--port", "0", "--scheduler-file", info_path)
        helpers.wait_until(
            lambda: info_path.exists() and info_path.read_text().rstrip()[-1:] == "}"
        )
        address = json.loads(info_path.read_text())["address"]
        killed_worker = start_process("killed", "worker", address, *WORKER_FLAGS)
        start_process("surviving", "worker", address, *WORKER_FLAGS)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)

        path = write_custom_study(tmp_path / "work")
        future = threads.submit(keras_pong.study, path, scheduler=address)
        pattern = "killed/keras-pong-*/*/config.json"
        started = helpers.wait_until(lambda: future.done() or next(tmp_path.glob(pattern), None))
        killed_worker.kill()
        report = future.result(timeout=240)
        assert report.failures == []

        source = (STORE / started.parent.name).resolve()
        path = write_custom_study(tmp_path / "work", name="tuned", init_from=str(source), steps=40)
        tuned = keras_pong.study(path, scheduler=address, arms="scale=2")

    assert [report.values(arm, "score") for arm in report.study.arms] == [{1: 5}, {1: 5}]
    assert report.values("scale=4", "scaled_step") == {1: 1600}
    assert report.values("scale=4", "core_count") == {1: 1}
    assert tuned.failures == []
    agent = keras_pong.load_agent(STORE / tuned.records["scale=2", 1].key)
    assert agent.config.init_from == str(source)
    # It stopped before its first update, so it still has the initial weights.
    expected = keras_pong.load_agent(source).model.get_layer("seven").get_weights()[0]
    assert agent.model.get_layer("seven").get_weights()[0].tolist() == expected.tolist()


def test_low_memory_limit_is_refused():
    job = SimpleNamespace(memory_bytes=0.9e9)
    for limit in None, 0, 2e9:
        check_memory_limit(job, limit)
    with pytest.raises(keras_pong.PongError, match="--memory-limit 0"):
        check_memory_limit(job, 1e9)


def test_mixed_backends_are_refused():
    jobs = [SimpleNamespace(settings={"backend": name}) for name in ("tensorflow", "jax")]
    with pytest.raises(keras_pong.PongError, match="backends jax and tensorflow"):
        DaskExecutor(jobs, STORE, "unused")


def test_cluster_needs_its_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    arguments = "study", write_study(tmp_path), "--scheduler", "tcp://127.0.0.1:0"
    assert 'pip install ".[cluster]"' in helpers.get_cli_error(capsys, *arguments)
