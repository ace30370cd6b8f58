"""Gymnasium environments that the package knows only by their id."""

import copy
import itertools

import gymnasium
import keras
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration

from keras_pong import DQN, DQNConfig, PGConfig, PolicyGradient, PongError
from keras_pong.core.replay import ReplayIndices
from keras_pong.training.trainer import Trainer

ENV_ID = "Counter-v0"
SETTINGS = {"env": ENV_ID, "gamma": 0.5, "warmup_steps": 1000, "replay_size": 100}


class CounterEnv(gymnasium.Env):
    """The observation is 10 x the step number, and every step has the same reward."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, reward=1, terminal_step=None, offsets=None):
        self.reward, self.terminal_step, self.offsets = reward, terminal_step, offsets
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.offset = self.offsets() if self.offsets else 0
        return np.float32([self.offset]), {}

    def step(self, action):
        self.actions.append(action)
        self.step_count += 1
        observation = np.float32([10 * self.step_count + self.offset])
        return observation, self.reward, self.step_count == self.terminal_step, False, {}


@pytest.fixture
def register_env(monkeypatch):
    def register(**options):
        registration = Registration(ENV_ID, lambda: CounterEnv(**options), max_episode_steps=3)
        monkeypatch.setitem(gymnasium.registry, ENV_ID, registration)

    return register


def make_vector_env(config, env_count=1, seed=0, **options):
    seed, preprocessor = np.random.SeedSequence(seed), config.make_preprocessor()
    envs = config.env_spec.make_vector_env(preprocessor, seed, env_count, **options)
    envs.reset()
    return envs


def step_env(envs, actions):
    envs.step_async(np.asarray(actions))
    return envs.step_wait()


def collect_first_episode(learner_class, config):
    """A learner whose outputs all equal its observation, and a batch of its first three steps."""
    inputs = keras.Input((1, 1))
    flat = keras.layers.Flatten()(inputs)
    outputs = [keras.layers.Dense(units, kernel_initializer="ones")(flat) for units in (2, 1)]
    model = keras.Model(inputs, outputs if getattr(config, "baseline", False) else outputs[0])
    learner = learner_class(config, model, np.random.default_rng(0))
    trainer = Trainer(config, learner)
    for _ in range(7):
        trainer.step()
    return learner, learner.replay_buffer.get_batch(ReplayIndices(np.arange(3), np.zeros(3, int)))


ONE_STEP_TARGETS = [1 + 10 / 2, 1 + 20 / 2, 1 + 30 / 2]
TWO_STEP_TARGETS = [1.5 + 20 / 4, 1.5 + 30 / 4, 1 + 30 / 2]


@pytest.mark.parametrize(
    ("n_steps", "terminal_step", "expected"),
    [(1, None, ONE_STEP_TARGETS), (2, None, TWO_STEP_TARGETS), (2, 3, [1.5 + 20 / 4, 1.5, 1])],
    ids=["1-step", "2-step", "terminated at the time limit"],
)
def test_dqn_bootstraps_from_the_final_observation(n_steps, terminal_step, expected, register_env):
    register_env(terminal_step=terminal_step)
    dqn, batch = collect_first_episode(DQN, DQNConfig(preset="paper", n_steps=n_steps, **SETTINGS))
    assert np.asarray(dqn.compute_targets(batch)).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"baseline": True, "n_steps": 2}, TWO_STEP_TARGETS),
        ({"baseline": True}, [1.75 + 30 / 8, 1.5 + 30 / 4, 1 + 30 / 2]),
        ({"baseline": False}, [1.75, 1.5, 1]),
    ],
    ids=["2-step", "Monte Carlo", "Monte Carlo without a critic"],
)
def test_policy_gradient_bootstraps_from_the_final_observation(settings, expected, register_env):
    register_env()
    config = PGConfig(preset="blog", **SETTINGS | settings)
    learner, batch = collect_first_episode(PolicyGradient, config)
    assert learner.compute_returns_and_advantages(batch)[0].tolist() == expected
    times = learner.replay_buffer.sample_indices(200, np.random.default_rng(0)).times
    assert set(times[times < 4]) == {0, 1, 2}  # step 3 only holds the final observation


def test_truncation_step_and_action_offset(register_env):
    register_env(reward=-2.5)
    envs = make_vector_env(DQNConfig(env=ENV_ID, clip_rewards=True))
    results = [step_env(envs, [action]) for action in (0, 1, 1, 0)]
    assert envs.envs[0].unwrapped.actions == [5, 6, 6]
    assert [(r.frames.item(), r.rewards.item(), r.scores.item()) for r in results] == [
        *[(10, -1, -2.5), (20, -1, -2.5), (30, -1, -2.5), (0, 0, 0)]
    ]
    assert [r.episode_end.item() for r in results] == [False, False, False, True]
    assert not any(r.terminal.item() for r in results)


def test_adapter_applies_the_action_offset(register_env):
    register_env()
    env_spec = DQNConfig(env=ENV_ID).env_spec
    assert list(map(env_spec.adapt_env(env_spec.make_env()).convert_action, (0, 1))) == [5, 6]
    with pytest.raises(PongError, match="env has the observation space"):
        env_spec.adapt_env(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("env", "frame_size", "hot_count"), [("FrozenLake-v1", 16, 1), ("Blackjack-v1", 45, 3)]
)
def test_discrete_observations_are_one_hot(env, frame_size, hot_count):
    frames = step_env(make_vector_env(DQNConfig(env=env), 2), [0, 1]).frames
    assert np.sort(frames).tolist() == [[0] * (frame_size - hot_count) + [1] * hot_count] * 2


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", ENV_ID])
@pytest.mark.parametrize("step_count", [0, 3, 25])  # at 3, Counter-v0 has just been truncated
def test_state_round_trip(env, step_count, register_env):
    register_env()
    original, restored = (make_vector_env(DQNConfig(env=env), 3, seed) for seed in (0, 1))
    actions = np.random.default_rng(0).integers(2, size=(step_count + 40, 3))
    for row in actions[:step_count]:
        step_env(original, row)
    assert restored.set_state(copy.deepcopy(original.get_state()))
    for row in actions[step_count:]:
        np.testing.assert_equal(step_env(restored, row), step_env(original, row))
    np.testing.assert_equal(restored.get_state(), original.get_state())


def test_set_state_detects_an_unseeded_env(register_env):
    register_env(offsets=itertools.count().__next__)
    envs = make_vector_env(DQNConfig(env=ENV_ID))
    assert not envs.set_state(envs.get_state())


def test_non_finite_reward_is_rejected(register_env):
    register_env(reward=np.nan)
    with pytest.raises(PongError, match="Counter-v0 returned a reward that is not finite"):
        step_env(make_vector_env(DQNConfig(env=ENV_ID)), [0])


def test_render_needs_rgb_array_mode(register_env):
    register_env()
    with pytest.raises(PongError, match="has no rgb_array render mode"):
        make_vector_env(DQNConfig(env=ENV_ID), render=True)


@pytest.mark.parametrize(
    ("shape", "expected"), [((16, 16, 3), "image"), ((20, 30), "image"), ((7, 7, 3), "vector")]
)
def test_observation_type_detection(shape, expected, register_env, monkeypatch):
    register_env()
    monkeypatch.setattr(CounterEnv, "observation_space", spaces.Box(0, 255, shape, np.uint8))
    assert DQNConfig(env=ENV_ID).observation_type == expected
