"""A study's progress lines, against a clock that the test sets."""

from pathlib import Path
from types import SimpleNamespace

import helpers
import pytest

from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies import progress


@pytest.fixture
def clock(monkeypatch):
    fake_clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(progress, "time", fake_clock)
    return fake_clock


def make_printer(steps):
    return progress.ProgressPrinter([SimpleNamespace(key="run", settings={"steps": steps})], Path())


@pytest.mark.slow
def test_estimate_follows_checkpoints_and_omits_earlier_work(clock, capsys):
    helpers.train_run(helpers.make_dqn_config(log_every=400), "run", helpers.AtStep(36))
    printer = make_printer(400)
    helpers.resume_run("run", helpers.AtStep(136))  # 100 of the 360 steps left, and 40 to measure
    clock.monotonic = lambda: 30
    printer.print_if_due()
    # The percentage is of the whole run, 140 of 440.
    assert capsys.readouterr().out == " 32%  0/1 runs  running; about 0:01:30 left\n"


def test_measurement_time_is_bounded(clock, monkeypatch, capsys):
    printer = make_printer(1_500_000)
    monkeypatch.setattr(RunDirectory, "read_rows", lambda _: [{"step": 1_500_000}])
    clock.monotonic = lambda: 15_000  # 100 steps a second
    printer.print_if_due()
    assert capsys.readouterr().out == " 99%  0/1 runs  running; about 0:03:20 left\n"


def test_unreadable_files_keep_the_last_estimate(clock, monkeypatch, capsys):
    def deny_access(directory):
        raise PermissionError

    Path("run").mkdir()
    Path("run/checkpoint.zst").write_bytes(b"not a checkpoint")
    monkeypatch.setattr(RunDirectory, "read_rows", lambda _: [{"step": 220}])
    printer = make_printer(400)
    monkeypatch.setattr(RunDirectory, "read_rows", deny_access)
    clock.monotonic = lambda: 30
    printer.print_if_due()
    assert capsys.readouterr().out == " 50%  0/1 runs  running\n"
