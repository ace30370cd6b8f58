"""Training and measuring a study's runs, in the test's own process."""

import shutil
from pathlib import Path

import helpers
import pytest
from study_helpers import MEASURE, append_text, copy_package_source, write_study

import keras_pong
from keras_pong.cli import main
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies import hashes, jobs, runner
from keras_pong.studies.executor import Executor, JobResult
from keras_pong.studies.plan import Plan
from keras_pong.studies.study_file import load_study
from keras_pong.training import launch

pytestmark = pytest.mark.slow
OUT = Path("runs/studies")
STORE = OUT / "_runs"
BROKEN_ARM = "[arms.broken]\nheight = 8\nconv_layers = 5\n"  # fails when the network is built


class InProcessExecutor(Executor):
    def describe_workers(self):
        return ""

    def run_jobs(self):
        for job in self.jobs:
            try:
                yield JobResult(job, jobs.run_job(job, self.store))
            except keras_pong.PongError as error:
                yield JobResult(job, error)


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    jobs.get_loaded_source_hashes.cache_clear()
    yield copy_package_source(tmp_path, monkeypatch)
    jobs.get_loaded_source_hashes.cache_clear()


@pytest.fixture
def started_configs(monkeypatch):
    """The configuration of each run that starts from step 0."""
    configs, start_run = [], launch.start_run
    monkeypatch.setattr(runner, "make_executor", lambda j, o: InProcessExecutor(j, o.store))
    monkeypatch.setattr(launch, "start_run", lambda c, *a: configs.append(c) or start_run(c, *a))
    return configs


def interrupt_run(path, arm):
    study = load_study(path)
    job = Plan(study, OUT, hashes.compute_source_hashes()).jobs[arm, 1]
    config = study.arms[arm].config.changed(seed=1)
    assert helpers.train_run(config, STORE / job.key, helpers.AtStep(200)).outcome == "interrupted"
    return RunDirectory(STORE / job.key)


def test_finished_run_in_the_store_keeps_its_time(tmp_path, started_configs):
    path = write_study(tmp_path, "[arms.a]\n" + MEASURE)
    directory = interrupt_run(path, "a")
    keras_pong.resume(directory.path)
    expected = directory.read_result() | {"seconds": 1234.5}
    directory.write_result(expected)
    assert keras_pong.study(path).records["a", 1].seconds == 1234.5
    assert directory.read_result() == expected


def test_runs_are_shared_and_redrawn(tmp_path, started_configs):
    report = keras_pong.study(write_study(tmp_path))
    assert len(started_configs) == 2
    directory = STORE / report.records["a", 1].key
    evaluation = keras_pong.evaluate(directory, episodes=4, seed=1, episode_frames=200)
    assert report.values("a", "hit_rate") == {1: evaluation.hit_rate}

    # Another study takes other measurements of the same run.
    body = "[arms.renamed]\n[measure]\nscore = { episodes = 3 }\n"
    other = keras_pong.study(write_study(tmp_path, body, "other"))
    assert len(started_configs) == 2
    expected = keras_pong.evaluate(directory, episodes=3, seed=1).mean_score
    assert other.values("renamed", "score") == {1: expected}

    shutil.rmtree(STORE)
    expected_files = helpers.read_files(report.folder)
    (report.folder / "README.md").unlink()
    (report.folder / "figure.png").unlink()
    assert main(["study", "--redraw"]) == 0
    assert helpers.read_files(report.folder) == expected_files
    assert "A beats B" in (OUT / "README.md").read_text(encoding="utf-8")


def test_interrupted_run_resumes_despite_failing_arm(tmp_path, started_configs, capsys):
    path = write_study(tmp_path, BROKEN_ARM + "[arms.a]\n")
    directory = interrupt_run(path, "a")
    started_configs.clear()
    assert main(["study", str(path)]) == 1
    assert "failed: mine: broken, seed 1: " in capsys.readouterr().err
    assert [config.conv_layers for config in started_configs] == [5]
    assert [row["step"] for row in directory.read_rows()] == [100, 200, 300, 400]
    assert "**Failed:** broken" in (OUT / "mine/README.md").read_text(encoding="utf-8")


def test_damaged_files_are_retrained(tmp_path, started_configs):
    path = write_study(tmp_path, "[arms.a]\n")
    directory = interrupt_run(path, "a")
    directory.checkpoint_path.write_bytes(directory.checkpoint_path.read_bytes()[:-100])
    (directory.path / "notes.txt").write_text("My notes")
    assert keras_pong.study(path).records["a", 1].steps == 400
    assert len(started_configs) == 2
    assert [path.read_text() for path in STORE.glob("*/notes.txt")] == ["My notes"]

    directory.model_path.write_bytes(b"not a model")
    report = keras_pong.study(write_study(tmp_path, "[arms.a]\n" + MEASURE))
    assert (report.failures, len(started_configs)) == ([], 3)
    assert list(report.values("a", "hit_rate")) == [1]


def test_other_code_is_neither_resumed_nor_run(tmp_path, started_configs, source):
    path = write_study(tmp_path, "[arms.a]\n")
    directory = interrupt_run(path, "a")
    jobs.get_loaded_source_hashes()
    append_text(source / "learners/dqn/learner.py", "DQN.update = print")
    (failure,) = keras_pong.study(path).failures
    assert "the worker has other code than the study (dqn source hash" in failure

    jobs.get_loaded_source_hashes.cache_clear()  # as if the worker were restarted
    assert keras_pong.study(path).records["a", 1].key != directory.path.name
    assert len(started_configs) == 2
