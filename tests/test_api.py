"""The Python API, used as docs/python-api.md shows."""

import inspect
import json
import os
import pkgutil
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import gymnasium
import helpers
import keras
import numpy as np
import pytest
from keras import layers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_pong
from keras_pong import PongError


def build_encoder(images):
    return layers.Conv2D(2, 3, activation="relu", name="mine")(images)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A custom network, stopped by a callback and then resumed."""
    path, rows = tmp_path_factory.mktemp("api") / "été [1]", []

    def callback(row):
        rows.append(row)
        return np.int64(row["step"]) == 100

    config = helpers.make_dqn_config(steps=200, tensorboard=True)
    stopped = keras_pong.train(config, path, callback, network=build_encoder)
    return path, rows, stopped, keras_pong.resume(path, steps=300, callback=callback)


@pytest.mark.slow
def test_callback_receives_each_row_once_and_stops_run(run):
    _, rows, stopped, finished = run
    assert (stopped.outcome, stopped.steps) == ("stopped", 100)
    assert (finished.outcome, finished.steps) == ("finished", 300)
    assert [row["step"] for row in rows] == [100, 200, 300]
    assert rows[0].keys() >= {"seconds", "loss", "max_q", "epsilon", "dead_units"}


@pytest.mark.slow
def test_tensorboard_has_each_row_once(run):
    path, rows, *_ = run
    events = EventAccumulator(str(path / "tensorboard"), purge_orphaned_data=False).Reload()
    logged = [(event.step, event.value) for event in events.Scalars("loss")]
    assert logged == [(row["step"], pytest.approx(row["loss"])) for row in rows]


@pytest.mark.slow
def test_custom_network_loads_acts_and_evaluates(run):
    agent = keras_pong.load_agent(run[0])
    assert agent.model.get_layer("mine").filters == 2
    observation, _ = gymnasium.make("KerasPong/Pong-v0").reset(seed=0)
    action = agent.act(observation)
    assert action == agent.model(agent.frame_stack.get_observations()).numpy().argmax()
    with pytest.raises(PongError, match="this agent plays KerasPong/Pong-v0"):
        agent.act(np.zeros((210, 160, 3), np.uint8))
    evaluation = keras_pong.evaluate(agent, episodes=2, opponent="fallible", episode_frames=80)
    assert len(evaluation.scores) == 2 and "80 frames, fallible" in evaluation.protocol


@pytest.mark.slow
def test_plot_draws_run(run):
    path, rows, *_ = run
    frames = keras_pong.plot(path, published=False).axes[0].lines[0].get_xdata()
    assert list(frames) == [8 * row["step"] for row in rows]
    assert (path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_invalid_arguments_are_named():
    with pytest.raises(PongError, match="needs a DQNConfig"):
        keras_pong.train({"steps": 8})
    with pytest.raises(PongError, match="seed cannot be -1"):
        keras_pong.load_agent("dqn-sim", seed=-1)
    with pytest.raises(PongError, match="backend cannot be 'torch'"):
        keras_pong.load_agent("dqn-sim", backend="torch")
    with pytest.raises(PongError, match="'gamma' is not one of the game settings"):
        keras_pong.evaluate("dqn-sim", gamma=0.5)
    with pytest.raises(PongError, match=r"shipped agent, which has no checkpoint.* init_from"):
        keras_pong.resume("dqn-atari")


@pytest.mark.parametrize("owner", ["", ".inference.agent:Agent", ".studies.report:Report"])
def test_signatures_can_be_inspected_with_lazy_types(owner):
    functions = inspect.getmembers(pkgutil.resolve_name(f"keras_pong{owner}"), inspect.isroutine)
    public = [function for name, function in functions if not name.startswith("_")]
    assert public
    for function in public:
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty


# Exits that must save


def test_sigint_saves_and_raises_in_caller(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("keras_pong.api.make_callbacks", lambda *_: [helpers.AtStep(8)])
    with pytest.raises(KeyboardInterrupt):
        keras_pong.train(helpers.make_dqn_config(), tmp_path)
    assert f"keras_pong.resume({str(tmp_path)!r})" in capsys.readouterr().err
    assert helpers.read_raw_checkpoint(tmp_path)["learner/step_count"] == 12


@pytest.mark.slow
def test_sigint_during_last_row_is_raised_after_run_finishes(tmp_path, capsys):
    def callback(row):
        helpers.AtStep(0).action()

    with pytest.raises(KeyboardInterrupt):
        keras_pong.train(helpers.make_dqn_config(steps=8), tmp_path, callback)
    assert json.loads((tmp_path / "result.json").read_text())["outcome"] == "finished"
    assert "Continue with" not in capsys.readouterr().err


@pytest.mark.slow
def test_exception_in_callback_saves_first(tmp_path):
    with pytest.raises(KeyError, match="no such column"):
        keras_pong.train(helpers.make_pg_config(), tmp_path, lambda row: row["no such column"])
    assert helpers.read_raw_checkpoint(tmp_path)["learner/step_count"] == 100
    assert keras_pong.load_agent(tmp_path).status.step == 100


@pytest.mark.slow
def test_tilde_is_expanded(tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(home))
    assert keras_pong.train(helpers.make_dqn_config(steps=4), out="~/x").folder == home / "x"
    assert keras_pong.resume("~/x", steps=8).steps == 8
    keras_pong.export("~/x", out="~/policy.keras")
    assert sorted(path.name for path in home.iterdir()) == ["policy.keras", "x"]
    assert list(tmp_path.iterdir()) == [home]


# Process-wide state

STATE_SCRIPT = """
import json, os, random, sys
import numpy as np
import keras_pong

def get_state():
    return random.getstate(), repr(np.random.get_state()[1].tolist()), dict(os.environ)

calls = {
    "train": lambda: keras_pong.train(keras_pong.PGConfig(**json.loads(sys.argv[1])), "run"),
    "load_agent": lambda: keras_pong.load_agent("run"),
    "evaluate": lambda: keras_pong.evaluate("run", episodes=1, episode_frames=16),
    "resume": lambda: keras_pong.resume("run", steps=120),
    "export": lambda: keras_pong.export("run"),
}
assert "keras" not in sys.modules
for name, call in calls.items():
    before = get_state()
    call()
    changed = [index for index, value in enumerate(get_state()) if value != before[index]]
    assert not changed, (name, changed)
"""


@pytest.mark.slow
def test_first_calls_leave_generators_and_environment_unchanged(tmp_path):
    command = [sys.executable, "-c", STATE_SCRIPT, json.dumps(helpers.PG | {"steps": 100})]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def train_and_read(path, seed=0, network=None):
    helpers.train_run(helpers.make_pg_config(steps=100, seed=seed), path, network=network)
    return helpers.read_raw_checkpoint(path)


@pytest.fixture(scope="module")
def expected_checkpoint(tmp_path_factory):
    checkpoint = train_and_read(tmp_path_factory.mktemp("expected"))
    assert checkpoint["learner/update_count"] > 0
    return checkpoint


@pytest.mark.slow
def test_run_neither_reads_nor_changes_global_generators(expected_checkpoint, tmp_path):
    random.seed(123)
    np.random.seed(123)
    environment = dict(os.environ)
    assert train_and_read(tmp_path) == expected_checkpoint
    assert random.random() == random.Random(123).random()
    assert np.random.random() == np.random.RandomState(123).random()
    assert dict(os.environ) == environment


@contextmanager
def set_keras_option(name, value):
    get_value, set_value = getattr(keras.config, name), getattr(keras.config, f"set_{name}")
    original = get_value()
    set_value(value)
    try:
        yield
        assert getattr(get_value(), "name", get_value()) == value
    finally:
        set_value(original)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [("image_data_format", "channels_first"), ("dtype_policy", "mixed_float16")],
)
def test_keras_options_do_not_change_run(name, value, expected_checkpoint, tmp_path):
    def get_result():
        evaluation = keras_pong.evaluate(tmp_path / "pg", episodes=8, episode_frames=200)
        return evaluation.summary(), keras_pong.export(tmp_path / "pg").output.dtype

    def train_dqn(path):
        helpers.train_run(helpers.make_dqn_config(steps=60), path, network=build_encoder)
        return helpers.read_raw_checkpoint(path)

    with set_keras_option(name, value):
        assert train_and_read(tmp_path / "pg") == expected_checkpoint
        result, dqn_checkpoint = get_result(), train_dqn(tmp_path / "dqn")
    assert result == get_result()
    assert dqn_checkpoint == train_dqn(tmp_path / "default")


def test_other_loaded_backend_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "torch")
    with pytest.raises(PongError, match=r"already imported on 'torch'.*KERAS_BACKEND=tensorflow"):
        keras_pong.train(helpers.make_dqn_config(), tmp_path / "run")
    with pytest.raises(PongError, match="already imported on 'torch'"):
        keras_pong.load_agent("dqn-sim")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_concurrent_runs_equal_sequential_runs(expected_checkpoint, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        concurrent = list(pool.map(train_and_read, [tmp_path / "0", tmp_path / "1"], [0, 1]))
    assert concurrent == [expected_checkpoint, train_and_read(tmp_path / "alone", seed=1)]
