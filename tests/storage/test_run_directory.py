"""A run directory survives full disks, second writers and NaN, and is safe to open."""

import errno
import json
import math
import os
import pickle
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import helpers
import keras
import numpy as np
import pytest
from keras.src.backend.common import global_state

import keras_pong
from keras_pong import PongError
from keras_pong.cli import main
from keras_pong.storage import files, model_file
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.trainer import Callback

needs_links = pytest.mark.skipif(os.name == "nt", reason="creating links needs a privilege")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return helpers.train_run(
        helpers.make_dqn_config(steps=8), tmp_path_factory.mktemp("run")
    ).folder


@pytest.fixture
def directory(original, tmp_path):
    return RunDirectory(shutil.copytree(original, tmp_path / "run"))


def test_model_needs_only_keras(directory):
    assert keras.saving.load_model(directory.model_path).output_shape == (None, 3)
    with zipfile.ZipFile(directory.model_path) as archive:
        assert b"keras_pong" not in archive.read("config.json")


def test_used_directory_is_never_overwritten(directory):
    before = helpers.read_files(directory.path)
    with pytest.raises(PongError, match=r"not empty.*with resume"):
        helpers.train_run(helpers.make_dqn_config(), directory.path)
    with pytest.raises(PongError, match="is a file"):
        helpers.train_run(helpers.make_dqn_config(), directory.model_path)
    assert helpers.read_files(directory.path) == before


def test_default_directories_differ_within_one_second(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda _: "now")
    assert len({RunDirectory.create(helpers.make_dqn_config(), None).path for _ in range(3)}) == 3


def test_second_writer_is_rejected(directory):
    errors = []

    def start_second_writer():
        with pytest.raises(PongError, match="already writing") as error:
            helpers.resume_run(directory.path, steps=999)
        errors.append(error)

    result = helpers.resume_run(directory.path, helpers.AtStep(12, start_second_writer), steps=16)
    assert errors and result.steps == directory.read_config().steps == 16


def fail_with_full_disk(descriptor):
    os.ftruncate(descriptor, 10)
    raise OSError(errno.ENOSPC, "No space left on device")


def test_full_disk_leaves_last_checkpoint(directory, monkeypatch, capsys):
    before = helpers.read_raw_checkpoint(directory.path)
    with monkeypatch.context() as patch:
        fill_disk = helpers.AtStep(12, lambda: patch.setattr(os, "fsync", fail_with_full_disk))
        patch.setattr("keras_pong.api.make_callbacks", lambda _: [fill_disk])
        assert main(["train-dqn", "--resume", str(directory.path), "--steps", "16"]) == 1
    error = capsys.readouterr().err
    assert f"{directory.checkpoint_path}: No space left on device" in error and "--resume" in error
    assert helpers.read_raw_checkpoint(directory.path) == before
    assert not list(directory.path.glob(".partial*"))
    assert helpers.resume_run(directory.path).steps == 16


@pytest.mark.parametrize("written_file_count", [0, 1, 2])
def test_full_disk_on_resume_leaves_directory_unchanged(written_file_count, directory, monkeypatch):
    before, actions = helpers.read_files(directory.path), [os.fsync] * written_file_count
    monkeypatch.setattr(os, "fsync", lambda fd: (actions or [fail_with_full_disk]).pop()(fd))
    assert main(["train-dqn", "--resume", str(directory.path), "--steps", "16"]) == 1
    assert helpers.read_files(directory.path) == before and "result.json" in before


@pytest.mark.slow
def test_run_continues_while_reader_holds_metrics(directory, monkeypatch):
    """Windows lets a writer append to a file that Python is reading, but not replace it."""
    replace = Path.replace

    def replace_unless_open(source, destination):
        if destination.name in ("metrics.csv", "curve.png"):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    def open_reader(row):
        monkeypatch.setattr(Path, "replace", replace_unless_open)

    monkeypatch.setattr(files, "REPLACE_TIMEOUT_SECONDS", 0)
    config = helpers.make_dqn_config(steps=16, log_every=4, save_seconds=1e-9)
    with pytest.warns(RuntimeWarning, match=r"metrics\.csv was not updated"):
        result = keras_pong.train(config, directory.path / "new", open_reader)
    assert result.outcome == "finished"
    assert [row["step"] for row in helpers.read_rows(result.folder)] == [4, 8, 12, 16]


def test_replace_is_retried_until_reader_closes(tmp_path, monkeypatch):
    def fail_once(source, destination):
        monkeypatch.undo()
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "replace", fail_once)
    files.write_text(tmp_path / "metrics.csv", "new")
    assert helpers.read_files(tmp_path) == {"metrics.csv": b"new"}


@pytest.mark.slow
def test_best_model_survives_resume(tmp_path, monkeypatch):
    scores, weights = iter([0.2, 0.9, 0.5]), []

    def evaluate_fake(agent, *arguments, **options):
        weights.append(agent.model.get_weights()[0])
        return SimpleNamespace(primary_metric=next(scores), summary=dict)

    monkeypatch.setattr("keras_pong.training.callbacks.evaluation.evaluate_agent", evaluate_fake)
    monkeypatch.setattr("keras_pong.training.diagnostics._diagnose_failure", lambda *_: None)
    config = helpers.make_dqn_config(steps=120, evaluate_every=60, evaluation_episodes=1)
    helpers.train_run(config, tmp_path)
    assert "far below the one from step 120" in helpers.resume_run(tmp_path, steps=180).problem
    best, last = (keras_pong.load_agent(tmp_path, best) for best in (True, False))
    assert (best.status.step, last.status.step) == (120, 180)
    assert np.array_equal(best.model.get_weights()[0], weights[1])
    assert np.array_equal(last.model.get_weights()[0], weights[2])
    assert not np.array_equal(weights[1], weights[2])


@pytest.mark.slow
def test_divergence_leaves_last_finite_model(tmp_path, capsys):
    flags = [*helpers.DQN_FLAGS, "--learning-rate", "1e30", "--out", str(tmp_path)]
    assert main(["train-dqn", *flags]) == 3
    directory = RunDirectory(tmp_path)
    result = directory.read_result()
    assert result["outcome"] == "diverged" and "the loss became" in result["problem"]
    assert result["problem"] in capsys.readouterr().out
    weights = model_file.read_model(directory.model_path).get_weights()
    assert all(np.abs(weight).max() < 10 for weight in weights)


def test_nan_weights_are_never_saved(directory):
    class Corruption(Callback):
        def on_step(self, trainer):
            if trainer.step_count == 16:
                weight = trainer.learner.model.weights[0]
                weight.assign(weight * math.nan)

    before = helpers.read_raw_checkpoint(directory.path)
    result = helpers.resume_run(directory.path, Corruption(), steps=16)
    assert result.outcome == "diverged" and "from step 8" in result.problem
    assert helpers.read_raw_checkpoint(directory.path) == before


@pytest.mark.parametrize("is_unsafe_mode_enabled", [False, True])
def test_lambda_layer_is_rejected(is_unsafe_mode_enabled, directory):
    pixels = keras.Input((4, 16, 13))
    outputs = keras.layers.Lambda(lambda x: x[:, 0, 0, :3], output_shape=(3,))(pixels)
    keras.Model(pixels, outputs).save(directory.model_path)
    try:
        if is_unsafe_mode_enabled:
            keras.config.enable_unsafe_deserialization()
        with pytest.raises(PongError, match=r"not safe to open.*Lambda"):
            keras_pong.load_agent(directory.path)
    finally:  # Keras has no public function that undoes it
        global_state.set_global_attribute("safe_mode_saving", None)


def test_pickle_is_rejected_unopened(directory, tmp_path, capsys):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    for path in (directory.model_path, directory.checkpoint_path):
        path.write_bytes(pickle.dumps(Marker()))
    assert "model.keras is damaged" in helpers.get_cli_error(capsys, "evaluate", directory.path)
    error = helpers.get_cli_error(capsys, "train-dqn", "--resume", directory.path)
    assert "checkpoint.zst is damaged" in error
    assert not (tmp_path / "unpickled").exists()


def test_model_with_zeroed_weights_is_rejected(tmp_path, capsys):
    directory = RunDirectory(shutil.copytree(RunDirectory.find("dqn-sim").path, tmp_path / "run"))
    with directory.model_path.open("r+b") as file:
        file.seek(directory.model_path.stat().st_size // 2)
        file.write(bytes(64_000))
    for command in ["evaluate"], ["export"], ["train-dqn", "--init-from"]:
        assert "model.keras is damaged" in helpers.get_cli_error(capsys, *command, directory.path)


@needs_links
def test_links_are_not_written_through(directory, tmp_path):
    outside = tmp_path / "thesis.txt"
    outside.write_text("mine")
    partial_path = directory.path / ".partial-checkpoint.zst"
    for path in (directory.metrics_path, directory.model_path, partial_path):
        path.unlink(missing_ok=True)
        path.symlink_to(outside)
    helpers.resume_run(directory.path, steps=12)
    assert outside.read_text() == "mine"
    directory.tensorboard_path.symlink_to(tmp_path)
    with pytest.raises(PongError, match="is a link"):
        helpers.resume_run(directory.path)


READERS = [
    ("config.json", ["evaluate"]),
    ("config.json", ["train-dqn", "--resume"]),
    ("model.keras", ["evaluate"]),
    ("metrics.csv", ["plot"]),
    ("checkpoint.zst", ["train-dqn", "--resume"]),
]


@needs_links
@pytest.mark.parametrize(("name", "command"), [*READERS, ("result.json", ["evaluate"])])
def test_link_to_outside_file_is_not_read(name, command, directory, tmp_path, capsys):
    outside = tmp_path / "diary.txt"
    outside.write_text("private")
    (directory.path / name).unlink()
    (directory.path / name).symlink_to(outside)
    error = helpers.get_cli_error(capsys, *command, directory.path)
    assert error.endswith(f"{name} is a link to a file outside the run; replace it with a copy")


@pytest.mark.parametrize("damage", ["missing", "empty", "halved"])
@pytest.mark.parametrize(("name", "command"), READERS)
def test_damaged_file_is_named(name, command, damage, directory, capsys):
    path = directory.path / name
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(data[: len(data) // 2 if damage == "halved" else 0])
    before = helpers.read_files(directory.path)
    assert name in helpers.get_cli_error(capsys, *command, directory.path)
    assert helpers.read_files(directory.path) == before


def test_newer_format_is_rejected(directory, capsys):
    values = {"format_version": 3, "learner": "new", "new_setting": 1}
    directory.config_path.write_text(json.dumps(values))
    for command in (["evaluate"], ["plot"], ["train-dqn", "--resume"]):
        assert "needs a newer keras-pong" in helpers.get_cli_error(capsys, *command, directory.path)


def test_metrics_edited_during_run_are_restored(directory):
    class Spreadsheet(Callback):
        def on_log(self, trainer, row):
            path = directory.metrics_path
            path.write_text(path.read_text().replace(",", ";"))

    helpers.resume_run(directory.path, Spreadsheet(), steps=12)
    assert [row["step"] for row in helpers.read_rows(directory.path)] == [8, 12]
