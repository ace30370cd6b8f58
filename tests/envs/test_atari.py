"""Atari: frame skip, pixels, actions, lives and seeds."""

import itertools
from contextlib import closing

import ale_py
import gymnasium
import helpers
import numpy as np
import pytest

from keras_pong import DQNConfig, PGConfig, PolicyGradient, PongError, system
from keras_pong.core.preprocessing import FrameStack
from keras_pong.core.seeds import Purpose
from keras_pong.envs.atari import emulators
from keras_pong.envs.atari.pong_spec import ENV_ACTIONS
from keras_pong.envs.pong import BALL, DOWN, OWN_PADDLE, STAY, UP
from keras_pong.inference.agent import Agent
from keras_pong.inference.evaluation import evaluate_agent
from keras_pong.learners.registry import get_learner_spec
from keras_pong.training.model_builder import build_learner, build_model
from keras_pong.training.trainer import Trainer

BREAKOUT = "ALE/Breakout-v5"


def make_vector_env(config, env_count=1, **options):
    seed, preprocessor = np.random.SeedSequence(0), config.make_preprocessor()
    return closing(config.env_spec.make_vector_env(preprocessor, seed, env_count, **options))


def make_agent(config):
    return Agent(config, build_model(config, get_learner_spec(config).load_class()))


def record_frame_numbers(group, monkeypatch):
    """A list to which each reset and step appends the first emulator's frame number."""
    frame_numbers = []

    def wrap(method):
        def call(*arguments, **options):
            result = method(*arguments, **options)
            if isinstance(group, emulators.RandomSkipEmulator):
                frame_numbers.append(group.env.ale.getEpisodeFrameNumber())
            else:
                frame_numbers.append(int(result[-1]["episode_frame_number"][0]))
            return result

        return call

    for name in "reset", "recv":
        monkeypatch.setattr(group, name, wrap(getattr(group, name)))
    return frame_numbers


def step_env(envs, actions):
    envs.step_async(np.asarray(actions))
    return envs.step_wait()


@pytest.mark.parametrize(
    ("config", "expected"),
    [(DQNConfig(preset="paper", env="atari"), {4}), (PGConfig(preset="blog"), {2, 3, 4})],
    ids=["paper", "blog"],
)
def test_frame_skip_is_applied_once(config, expected, monkeypatch):
    with make_vector_env(config) as envs:
        frame_numbers = record_frame_numbers(envs.groups[0], monkeypatch)
        envs.reset()
        results = [step_env(envs, [0]) for _ in range(100)]
    assert set(np.diff(frame_numbers)) == expected
    assert {result.rewards.dtype for result in results} == {np.dtype(np.float32)}
    assert sum(r.rewards[0] for r in results) == sum(r.scores[0] for r in results) < 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        DQNConfig(env="atari", sticky_actions=0, network="blog"),
        PGConfig(preset="blog", sticky_actions=0, random_frame_skip=False, greedy=True),
        DQNConfig(env=BREAKOUT, sticky_actions=0, network="blog"),
    ],
    ids=["fast", "blog", "Breakout"],
)
def test_vector_env_matches_plain_env(config, monkeypatch):
    agent = make_agent(config)
    plain_env = gymnasium.make(config.env_spec.gymnasium_id, repeat_action_probability=0)
    with make_vector_env(config) as envs, closing(plain_env):
        agent.adapt_to(plain_env)
        frame_numbers = record_frame_numbers(envs.groups[0], monkeypatch)
        stack = FrameStack(envs.reset(), config)
        plain_env.reset(seed=0)
        ale = plain_env.unwrapped.ale
        while ale.getEpisodeFrameNumber() < frame_numbers[0]:  # the vector environment's no-ops
            ale.act(0)
        screen, terminal_count, scores = ale.getScreenRGB(), 0, []
        for _ in range(100):
            action = agent.act(screen)
            np.testing.assert_array_equal(agent.frame_stack.frames, stack.frames)
            screen, reward, *_ = plain_env.step(action)
            result = step_env(envs, agent.choose_actions(stack.get_observations(), agent.rng))
            stack.push(result.frames, result.episode_end)
            assert result.scores[0] == reward
            scores.append(reward)
            terminal_count += result.terminal[0]
    assert any(scores) or terminal_count


@pytest.mark.slow
def test_pong_action_order():
    config = DQNConfig(preset="paper", env="atari", sticky_actions=0, width=160)
    with make_vector_env(config, 3) as envs:
        envs.reset()
        for _ in range(20):
            frames = step_env(envs, [STAY, UP, DOWN]).frames
    stay, up, down = (frame[:, 141].nonzero()[0].mean() for frame in frames)  # the paddle's column
    assert up < 10 < stay < 50 < down


def measure_return_speed(fire_offset):
    """The ball's horizontal pixels per frame, after the first hit of a paddle that tracks it."""
    config = DQNConfig(env="atari", sticky_actions=0, six_actions=True, frame_skip=1)
    with make_vector_env(config, render=True) as envs:
        envs.reset()
        action, positions = STAY, []
        for _ in range(2000):
            boxes = step_env(envs, [action + fire_offset]).snapshots[0].boxes[0]
            offset = (boxes[BALL, ::2] - boxes[OWN_PADDLE, ::2]).mean()
            is_visible = boxes[BALL, 2] > boxes[BALL, 0]
            action = STAY if abs(offset) < 6 or not is_visible else DOWN if offset > 0 else UP
            positions = [*positions, boxes[BALL, 1]] if is_visible else []
            if (
                len(positions) > 20
                and positions[-21] >= 130
                and max(positions[-21:]) > positions[-21] > positions[-1]
            ):
                return (positions[-5] - positions[-1]) / 4
    raise AssertionError("the paddle never returned the ball")


@pytest.mark.slow
def test_fire_doubles_the_ball_speed_in_pong():
    assert (measure_return_speed(0), measure_return_speed(3)) == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("random_frame_skip", [False, True])
def test_single_episode_matches_autoreset(random_frame_skip):
    config = DQNConfig(env="atari", random_frame_skip=random_frame_skip)
    rng = np.random.default_rng(0)
    with (
        make_vector_env(config, 2) as reference,
        make_vector_env(config, 2, single_episode=True) as envs,
    ):
        frames = envs.reset()
        np.testing.assert_array_equal(frames, reference.reset())
        is_active, partial_step_count = np.ones(2, bool), 0
        while is_active.any():
            actions = rng.integers(3, size=2)
            expected, result = step_env(reference, actions), step_env(envs, actions)
            np.testing.assert_array_equal(result.frames[is_active], expected.frames[is_active])
            np.testing.assert_array_equal(result.frames[~is_active], frames[~is_active])
            np.testing.assert_array_equal(result.rewards, expected.rewards * is_active)
            np.testing.assert_array_equal(result.terminal, expected.terminal & is_active)
            frames, is_active = result.frames, is_active & ~result.episode_end
            partial_step_count += is_active.sum() == 1
    assert partial_step_count


@pytest.mark.slow
def test_distinct_starts_without_sticky_actions(monkeypatch):
    monkeypatch.setattr(emulators, "NOOP_COUNTS", 4)  # each emulator takes 0.2 s to build
    config = DQNConfig(env="atari", sticky_actions=0)
    assert (config.env_spec.start_count, DQNConfig(env="atari").env_spec.start_count) == (4, None)
    with make_vector_env(config, 4, single_episode=True) as envs:
        frame_numbers = [record_frame_numbers(group, monkeypatch) for group in envs.groups]
        envs.reset()
    assert sorted(numbers[-1] for numbers in frame_numbers) == [0, 1, 2, 3]
    assert sum(map(len, frame_numbers)) > 4  # the seeds alone gave a duplicate


def play_breakout(step_count, **settings):
    """The results of no-op steps, up to the end of the episode."""
    with make_vector_env(DQNConfig(env=BREAKOUT, sticky_actions=0, **settings)) as envs:
        envs.reset()
        results = [step_env(envs, [0])]
        while len(results) < step_count and not results[-1].episode_end[0]:
            results.append(step_env(envs, [0]))
    return results


@pytest.mark.parametrize(("terminal_on_life_loss", "expected"), [(True, 5), (False, 1)])
@pytest.mark.slow
def test_fire_starts_each_life(terminal_on_life_loss, expected):
    results = play_breakout(600, terminal_on_life_loss=terminal_on_life_loss)
    assert results[-1].episode_end[0] and results[-1].terminal[0]
    assert sum(result.terminal[0] for result in results) == expected


@pytest.mark.slow
def test_breakout_waits_without_fire():
    assert not any(result.terminal[0] for result in play_breakout(100, fire_on_reset=False))


@pytest.fixture
def fake_groups(monkeypatch):
    """Replaces ale-py's emulators with episodes of one step, and lists the groups created."""
    groups = []

    class FakeEmulators:
        def __init__(self, game, count, **options):
            channels = () if options["grayscale"] else (3,)
            self.screens, self.options = (
                np.zeros((count, 1, 210, 160, *channels), np.uint8),
                options,
            )
            self.info, self.terminated = {"lives": np.zeros(count, int)}, np.ones(count, bool)
            self.rewards, self.seeds = np.zeros(count, np.int32), []
            groups.append(self)

        def reset(self, seed=None):
            self.seeds += [] if seed is None else seed.tolist()
            return self.screens, self.info

        def recv(self):
            return (
                self.screens,
                self.rewards,
                self.terminated,
                np.zeros_like(self.terminated),
                self.info,
            )

        def send(self, actions):
            pass

    monkeypatch.setattr(emulators, "ThreadedEmulators", FakeEmulators)
    return groups


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [1, 0, -1]), ({"clip_rewards": False}, [7, 0, -4])]
)
def test_reward_clipping_keeps_scores(settings, expected, fake_groups):
    with make_vector_env(DQNConfig(env=BREAKOUT, **settings), 3) as envs:
        envs.reset()
        fake_groups[0].rewards[:] = 7, 0, -4
        result = step_env(envs, [0, 0, 0])
    assert (result.rewards.tolist(), result.scores.tolist()) == (expected, [7, 0, -4])
    assert not fake_groups[0].options["reward_clipping"]


def test_snapshots_keep_their_indices_after_an_episode_ends(fake_groups):
    with make_vector_env(DQNConfig(env="atari"), 2, single_episode=True, render=True) as envs:
        envs.reset()
        fake_groups[1].terminated[:] = False
        fake_groups[1].screens[0, 0, 50:54, 60:62] = 236  # the ball
        boxes = [step_env(envs, [0, 0]) for _ in range(3)][-1].snapshots[0].boxes
    assert boxes[1, BALL].tolist() == [50, 60, 54, 62]


@pytest.mark.slow
def test_seeds_are_distinct_between_runs_and_purposes(fake_groups):
    config = PGConfig(preset="blog", random_frame_skip=False, games=8, replay_size=100)
    agent = make_agent(config)
    learner = build_learner(config, PolicyGradient, agent.model)
    for seed in (0, 1, 2):
        Trainer(config.changed(seed=seed), learner)
        evaluate_agent(agent, 20, seed)
        evaluate_agent(agent, 20, seed, purpose=Purpose.RUN_EVALUATION)
    seeds = list(itertools.chain.from_iterable(group.seeds for group in fake_groups))
    assert len(set(seeds)) == len(seeds) == 3 * (8 + 20 + 20)
    Trainer(config, learner)
    assert fake_groups[-1].seeds == fake_groups[0].seeds


@pytest.mark.slow
def test_run_builds_and_seeds_each_emulator_once(fake_groups, tmp_path):
    config = helpers.make_dqn_config(
        env="atari", games=4, steps=12, evaluate_every=4, evaluation_episodes=2
    )
    helpers.train_run(config, tmp_path)
    training, *evaluation = fake_groups
    assert len(training.seeds) == 4
    assert [len(group.seeds) for group in evaluation] == [3, 3]  # one for each evaluation
    fake_groups.clear()
    helpers.resume_run(tmp_path, steps=16)
    assert [len(group.seeds) for group in fake_groups] == [4, 1, 1]
    assert set(fake_groups[0].seeds).isdisjoint(training.seeds)


def test_pool_reuses_only_idle_emulators_with_equal_options(fake_groups):
    config = DQNConfig(env="atari")

    def count_new_groups(config, **options):
        previous_count = len(fake_groups)
        with make_vector_env(config, 2, single_episode=True, **options):
            return len(fake_groups) - previous_count

    with config.env_spec.pool_envs():
        assert [count_new_groups(config), count_new_groups(config)] == [2, 0]
        assert count_new_groups(config, render=True) == 2
        assert count_new_groups(config.changed(sticky_actions=0.5)) == 2
        with make_vector_env(config, 1) as envs:
            envs.reset()
            envs.step_async(np.array([0]))  # whose result is never received
        assert count_new_groups(config) == 1
    assert count_new_groups(config) == 2


def play_random_actions(config, step_count):
    rng = np.random.default_rng(0)
    with make_vector_env(config) as envs:
        frames = [envs.reset()]
        frames += [step_env(envs, rng.integers(3, size=1)).frames for _ in range(step_count)]
    return np.array(frames)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["atari", BREAKOUT])
def test_pooled_emulator_matches_a_new_one(env):
    config = DQNConfig(env=env)
    with config.env_spec.pool_envs():
        new, reused = (play_random_actions(config, 200) for _ in range(2))
    np.testing.assert_array_equal(reused, new)


@pytest.mark.slow
def test_random_skip_emulator_matches_seeded_reset_with_one_load(monkeypatch):
    config, load_game, loads = PGConfig(preset="blog"), ale_py.AtariEnv.load_game, []
    with closing(config.env_spec.make_env()) as env:
        env.reset(seed=7)
        expected = [env.step(2 + step % 2)[0] for step in range(50)]
    monkeypatch.setattr(ale_py.AtariEnv, "load_game", lambda env: loads.append(load_game(env)))
    with closing(emulators.RandomSkipEmulator("ALE/Pong-v5", config, 7, rgb=True)) as group:
        group.reset()
        for step, screen in enumerate(expected):
            group.send(np.array([2 + step % 2]))
            np.testing.assert_array_equal(group.recv()[0][0, 0], screen)
    assert len(loads) == 1


@pytest.mark.parametrize("config_class", [DQNConfig, PGConfig])
def test_sticky_actions_by_default(config_class, fake_groups):
    for config in config_class(env="atari"), config_class(env="atari", sticky_actions=0):
        make_vector_env(config)
    assert [group.options["repeat_action_probability"] for group in fake_groups] == [0.25, 0]


@pytest.mark.parametrize(("core_count", "expected"), [(1, 1), (3, 3), (64, 8)])
def test_thread_count_follows_limit_cores(core_count, expected, fake_groups, monkeypatch):
    monkeypatch.setattr(system, "_core_limit", None)
    monkeypatch.setattr("cv2.setNumThreads", lambda count: None)
    system.limit_cores(core_count)
    make_vector_env(DQNConfig(env="atari"), 8)
    assert fake_groups[0].options["num_threads"] == expected


def test_blog_preset_uses_the_pong_v0_protocol():
    with closing(PGConfig(preset="blog").env_spec.make_env()) as env:
        actual, expected = env.spec.kwargs, gymnasium.spec("Pong-v0").kwargs
    for name in ("game", "frameskip", "repeat_action_probability", "full_action_space"):
        assert actual[name] == expected[name]
    assert sorted(ENV_ACTIONS) == list(range(6))


def test_adapt_env_maps_actions_and_frame_skip():
    with closing(gymnasium.make("PongNoFrameskip-v4", full_action_space=True)) as env:
        adapter = DQNConfig(env="atari").env_spec.adapt_env(env)
        with pytest.raises(PongError, match="the game pong"):
            DQNConfig(env=BREAKOUT).env_spec.adapt_env(env)
    assert [adapter.convert_action(index) for index in range(3)] == [0, 3, 4]
    assert adapter.action_repeat == 4
