"""The agents inside the package, through the public interface."""

import gymnasium
import pytest

import keras_pong
from keras_pong.storage.run_directory import SHIPPED_AGENTS

NAMES = "dqn-sim", "dqn-atari", "pg-atari"


def compute_return(agent, env, max_steps):
    observation, _ = env.reset(seed=0)
    agent.reset()
    total = 0
    for _ in range(max_steps):
        observation, reward, terminated, *_ = env.step(agent.act(observation))
        total += reward
        if terminated:
            break
    return total


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn-atari", "pg-atari"])
def test_atari_agent_wins_plain_game(name):
    assert compute_return(keras_pong.load_agent(name), gymnasium.make("ALE/Pong-v5"), 6000) >= 10


@pytest.mark.slow
def test_atari_agent_adapts_to_frame_skip():
    env = gymnasium.make("PongNoFrameskip-v4")
    assert compute_return(keras_pong.load_agent("pg-atari", env=env), env, 2400) >= 4


@pytest.mark.slow
def test_atari_agent_adapts_to_full_action_space():
    envs = (gymnasium.make("ALE/Pong-v5", full_action_space=value) for value in (True, False))
    full, minimal = (compute_return(keras_pong.load_agent("pg-atari", env=e), e, 600) for e in envs)
    assert full == minimal > 0


@pytest.mark.slow
def test_simulator_agent_returns_every_ball():
    env = gymnasium.make("KerasPong/Pong-v0", hit_reward="once")
    assert compute_return(keras_pong.load_agent("dqn-sim"), env, 1500) >= 10  # one in 144 frames


@pytest.mark.slow
def test_agents_plot():
    lines = [line for axes in keras_pong.plot(*NAMES, published=False).axes for line in axes.lines]
    assert {2_400_000, 5_000_016, 3 * 6_000_128} <= {max(line.get_xdata()) for line in lines}


def test_agents_are_complete_and_small():
    expected = ["config.json", "curve.png", "metrics.csv", "model.keras", "result.json"]
    for name in NAMES:
        assert sorted(path.name for path in (SHIPPED_AGENTS / name).iterdir()) == expected
    assert sum(path.stat().st_size for path in SHIPPED_AGENTS.glob("*/*")) < 15e6
