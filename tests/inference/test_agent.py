"""The agent that plays a plain Gymnasium environment."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np
import pytest

import keras_pong
from keras_pong import DQNConfig, PGConfig, PongError
from keras_pong.core.preprocessing import FrameStack
from keras_pong.inference.agent import Agent
from keras_pong.training.model_builder import build_model


@pytest.fixture(scope="module")
def agent():
    config = DQNConfig(
        preset="paper", network="blog", height=20, width=24, resize="smooth", frame_skip=3
    )
    return Agent(config, build_model(config, keras_pong.DQN))


def test_plain_simulator_matches_vector_env(agent):
    vector_env = agent.env_spec.make_vector_env(agent.preprocessor, np.random.SeedSequence(0), 1)
    env = gymnasium.make("KerasPong/Pong-v0")
    actions, rewards = set(), []
    for _ in range(2):  # the second episode must not depend on the first
        stack, state = FrameStack(vector_env.reset(), agent.config), vector_env.simulator.state
        ball, direction = (195, state.ball_y[0]), (state.direction_x[0], state.direction_y[0])
        observation, _ = env.reset(options={"ball": ball, "direction": direction})
        agent.reset()
        for _ in range(40):
            action, total = agent.choose_actions(stack.get_observations(), agent.rng), 0
            for _ in range(3):
                assert agent.act(observation) == action[0]
                observation, reward, *_ = env.step(action[0])
                total += reward
            np.testing.assert_array_equal(agent.frame_stack.frames, stack.frames)
            vector_env.step_async(action)
            result = vector_env.step_wait()
            stack.push(result.frames, result.episode_end)
            assert result.rewards[0] == total
            actions.add(action[0])
            rewards.append(total)
    assert len(actions) > 1
    assert any(rewards)


@pytest.mark.parametrize("screen", [np.zeros((210, 160, 3), np.uint8), np.zeros((400, 400, 3))])
def test_wrong_observation_is_rejected(agent, screen):
    with pytest.raises(PongError, match="plays KerasPong/Pong-v0, whose observations are uint8"):
        agent.act(screen)


@pytest.mark.parametrize(("greedy", "expected"), [(False, [0.2, 0.7, 0.1]), (True, [0, 1, 0])])
def test_policy_acts_without_exploration_noise(greedy, expected):
    config = PGConfig(preset="blog", env="sim", height=16, width=12, baseline=True, greedy=greedy)
    model = build_model(config, keras_pong.PolicyGradient)
    model.get_layer("logits").bias.assign(np.log([0.2, 0.7, 0.1]))
    observations = np.zeros((4000, 1, 16, 12), np.float32)
    actions = Agent(config, model).choose_actions(observations, np.random.default_rng(0))
    assert np.bincount(actions, minlength=3) / 4000 == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(
    ("name", "env_id", "options", "cause"),
    [
        ("pg-atari", "ALE/Breakout-v5", {}, "the game breakout"),
        ("pg-atari", "ALE/Pong-v5", {"frameskip": 3}, "frameskip 3"),
        ("pg-atari", "ALE/Pong-v5", {"obs_type": "grayscale"}, "the observation space"),
        ("dqn-sim", "CartPole-v1", {}, "the observation space"),
    ],
)
def test_mismatched_env_is_rejected(name, env_id, options, cause):
    with pytest.raises(PongError, match=rf"(?s)env has {cause}.*agent\.make_env\(\)"):
        keras_pong.load_agent(name, env=gymnasium.make(env_id, **options))


def test_make_env_has_training_settings():
    options = keras_pong.load_agent("pg-atari").make_env(render_mode="rgb_array").spec.kwargs
    names = "game", "frameskip", "repeat_action_probability", "render_mode"
    assert [options[name] for name in names] == ["pong", 4, 0.25, "rgb_array"]
    options = keras_pong.load_agent("dqn-sim").make_env(opponent="fallible").spec.kwargs
    assert (options["opponent"], options["speed_noise"]) == ("fallible", 2)


@pytest.mark.slow
def test_agent_works_in_process_pool():
    agent = keras_pong.load_agent("dqn-sim")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(keras_pong.evaluate, agent, 4, episode_frames=300)
        expected = keras_pong.evaluate(agent, 4, episode_frames=300)
        assert future.result().summary() == expected.summary()
    assert expected.hit_rate == 1
