"""An exported model chooses the agent's own actions, from raw observations."""

import subprocess
import sys

import helpers
import keras
import numpy as np
import pytest

import keras_pong
from keras_pong import DQNConfig, PGConfig
from keras_pong.cli import main
from keras_pong.inference.agent import Agent
from keras_pong.learners.registry import get_learner_spec
from keras_pong.training.model_builder import build_model

# Repeats a recorded game, whose seed and actions determine its observations.
REPLAY_SCRIPT = """
import sys
sys.modules["keras_pong"] = None  # importing it now raises ImportError
import ale_py, gymnasium, keras, numpy as np

model = keras.saving.load_model("policy.keras")
assert (model.input_shape, model.input.dtype) == ((None, 4, 210, 160, 3), "uint8")
assert model.output_shape == (None,)
env = gymnasium.make("ALE/Pong-v5")
history, batch, chosen = [env.reset(seed=0)[0]] * 4, [], []
actions = np.load("actions.npy")
for step, action in enumerate(actions, 1):
    batch.append(history)
    history = [*history[1:], env.step(action)[0]]
    if len(batch) == 16 or step == len(actions):
        chosen += model.predict_on_batch(np.array(batch)).tolist()
        batch = []
np.save("chosen.npy", chosen)
"""


@pytest.mark.slow
def test_plain_keras_chooses_same_actions_for_whole_game(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "pg-atari"]) == 0
    assert "uint8 of shape (batch, 4, 210, 160, 3)" in capsys.readouterr().out
    agent = keras_pong.load_agent("pg-atari")
    env = agent.make_env()
    (observation, _), actions, terminated = env.reset(seed=0), [], False
    while not terminated:
        actions.append(agent.act(observation))
        observation, _, terminated, *_ = env.step(actions[-1])
    np.save("actions.npy", actions)
    process = subprocess.run([sys.executable, "-c", REPLAY_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert set(actions) == {0, 2, 3}
    np.testing.assert_array_equal(np.load("chosen.npy"), actions)


def make_random_agent(config):
    model = build_model(config, get_learner_spec(config).load_class())
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name == "kernel":
            weight.assign(rng.normal(size=weight.shape))
    return Agent(config, model)


def export_and_load(agent, tmp_path):
    keras_pong.export(agent, tmp_path / "policy.keras")
    return keras.saving.load_model(tmp_path / "policy.keras")


def assert_same_actions(agent, model, step_count, action_repeat=1):
    """The agent sees episodes that random actions play, so that its observations vary."""
    env, length = agent.make_env(), agent.config.history_length
    env.action_space.seed(0)
    histories, expected, is_over = [], [], True
    for step in range(step_count):
        if is_over:
            history = [env.reset(seed=step)[0]] * length
            agent.reset()
        histories.append(history)
        expected.append([agent.act(history[-1]) for _ in range(action_repeat)][-1])
        action = env.action_space.sample()
        observation, _, *flags, _ = [env.step(action) for _ in range(action_repeat)][-1]
        history, is_over = [*history[1:], observation], any(flags)
    assert len(set(expected)) > 1
    assert model.predict(np.array(histories), batch_size=8, verbose=0).tolist() == expected


@pytest.mark.slow
def test_simulator_agent(tmp_path):
    agent = keras_pong.load_agent("dqn-sim")
    assert_same_actions(agent, export_and_load(agent, tmp_path), 40, agent.config.frame_skip)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        PGConfig(preset="blog", greedy=True),
        DQNConfig(env="atari", motion="difference", resize="bilinear"),
        DQNConfig(env="CartPole-v1", stack_size=2),
        PGConfig(env="FrozenLake-v1"),
        DQNConfig(env="CliffWalking-v1"),
    ],
    ids=["blend and nearest", "difference and bilinear", "vector", "discrete pg", "discrete dqn"],
)
def test_preprocessing(config, tmp_path):
    agent = make_random_agent(config)
    assert_same_actions(agent, export_and_load(agent, tmp_path), 64)


@pytest.mark.slow
def test_sampling_policy_has_same_frequencies(tmp_path):
    config = PGConfig(env="FrozenLake-v1", greedy=False)
    model, expected = build_model(config, keras_pong.PolicyGradient), [0.1, 0.6, 0.05, 0.25]
    model.get_layer("logits").bias.assign(np.log(expected))
    exported = export_and_load(Agent(config, model), tmp_path)
    first, second = (exported.predict_on_batch(np.zeros((40_000, 1), int)) for _ in range(2))
    assert np.bincount(first) / len(first) == pytest.approx(expected, abs=0.015)
    assert not np.array_equal(first, second)


def test_existing_file_is_not_replaced(tmp_path, capsys):
    path = tmp_path / "policy.keras"
    path.write_text("mine")
    assert "give --overwrite" in helpers.get_cli_error(capsys, "export", "dqn-sim", "--out", path)
    assert path.read_text() == "mine"
