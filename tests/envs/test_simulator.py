"""The simulator, as a Gymnasium environment and as a vector environment."""

import csv
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from keras_pong import PongError
from keras_pong.core.preprocessing import FramePreprocessor
from keras_pong.core.settings import FrameSettings
from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.settings import EnvSettings
from keras_pong.envs.simulator.vector_env import EVENT_NAMES, SimulatorVectorEnv


def read_reference():
    """Rows (frame, reward, ball x, ball y, agent y, bot y) by (y, dx, dy, action_repeat)."""
    lines = (Path(__file__).parents[1] / "fixtures/simulator_events.csv").read_text().splitlines()
    runs = defaultdict(list)
    for row in csv.reader(lines[1:]):
        numbers = tuple(map(int, row))
        runs[numbers[:4]].append(numbers[4:])
    return dict(runs)


REFERENCE = read_reference()


def get_positions(state, index=0):
    return (
        state.ball_x[index],
        state.ball_y[index],
        state.agent_y[index],
        state.opponent_y[index],
    )


def make_env(ball=(195, 130), direction=(-1, 1), **settings):
    env = gymnasium.make("KerasPong/Pong-v0", **settings).unwrapped
    frame, _ = env.reset(seed=0, options={"ball": ball, "direction": direction})
    return env, frame


def make_vector_env(env_count=1, **settings):
    preprocessor = FramePreprocessor(
        FrameSettings(height=20, width=20, resize="smooth"), (400, 400)
    )
    seed = np.random.SeedSequence(0)
    envs = SimulatorVectorEnv(EnvSettings(**settings), preprocessor, seed, env_count)
    envs.reset()
    return envs


def step_env(envs, actions):
    envs.step_async(np.asarray(actions))
    return envs.step_wait()


@pytest.mark.parametrize("run", REFERENCE, ids=str)
@pytest.mark.slow
def test_env_matches_reference_events(run):
    y, dx, dy, action_repeat = run
    env, _ = make_env((195, y), (dx, dy))
    events = []
    for frame in range(1, 2001):
        _, reward, terminated, truncated, _ = env.step((frame - 1) // action_repeat % 3)
        assert not (terminated or truncated)
        if reward:
            events.append((frame, reward, *get_positions(env.simulator.state)))
    assert events == REFERENCE[run]


@pytest.mark.slow
def test_vector_env_matches_reference_events():
    envs = make_vector_env(env_count=4)
    state = envs.simulator.state
    state.ball_y[:], state.direction_x[:], state.direction_y[:], action_repeats = np.array(
        [*REFERENCE]
    ).T
    events = [[], [], [], []]
    for frame in range(1, 2001):
        rewards = step_env(envs, (frame - 1) // action_repeats % 3).rewards
        for index in rewards.nonzero()[0]:
            events[index].append((frame, rewards[index], *get_positions(state, index)))
    assert events == list(REFERENCE.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings", [{}, {"headers": True, "obstacles": 3, "match": True, "speed_noise": 1}], ids=str
)
def test_gymnasium_env_checker(settings):
    check_env(gymnasium.make("KerasPong/Pong-v0", **settings).unwrapped)


@pytest.mark.parametrize(
    ("background", "background_level", "foreground_level"), [("black", 0, 255), ("white", 255, 0)]
)
def test_observation_pixels(background, background_level, foreground_level):
    expected = np.full((400, 400, 3), background_level, np.uint8)
    expected[170:230, 10:20] = expected[170:230, 380:390] = expected[130:140, 195:205] = (
        foreground_level
    )
    np.testing.assert_array_equal(make_env(background=background)[1], expected, strict=True)


def test_headers_are_rendered():
    (env, first), (_, plain) = make_env(headers=True), make_env()
    rows, columns, _ = (first != plain).nonzero()
    assert 5 <= rows.min() < rows.max() < 65
    assert 55 <= columns.min() < columns.max() < 200
    assert (env.step(UP)[0][:65] != first[:65]).any()


@pytest.mark.parametrize(("background", "background_level"), [("black", 0), ("white", 255)])
def test_crop_bot_affects_observation_only(background, background_level):
    env, cropped = make_env(
        (320, 130), background=background, crop_bot=True, render_mode="rgb_array"
    )
    _, uncropped = make_env((320, 130), background=background)
    assert (cropped[:, 334:] == background_level).all()
    np.testing.assert_array_equal(cropped[:, :334], uncropped[:, :334])
    np.testing.assert_array_equal(env.render(), uncropped)


def test_obstacles_do_not_affect_dynamics():
    (with_obstacles, frame), (plain, plain_frame) = make_env(obstacles=30), make_env()
    assert 400 < (frame != plain_frame)[..., 0].sum() <= 30 * 400
    for _ in range(100):
        assert with_obstacles.step(UP)[1:] == plain.step(UP)[1:]
        assert get_positions(with_obstacles.simulator.state) == get_positions(plain.simulator.state)
    assert (with_obstacles.reset(options={"ball": (195, 130)})[0] != frame).any()


def test_external_opponent():
    env, _ = make_env(opponent="external")
    heights = []
    for action in (None, DOWN, None, UP, STAY):
        if action is not None:
            env.set_opponent_action(action)
        env.step(STAY)
        heights.append(env.simulator.state.opponent_y[0])
    assert heights == [170, 175, 180, 175, 175]


@pytest.mark.slow
def test_match_terminates_at_21():
    env, _ = make_env(match=True, episode_frames=10_000)
    points, terminated, truncated = [], False, False
    while not (terminated or truncated):
        _, _, terminated, truncated, info = env.step(UP)
        points.append(info["point"])
    assert (terminated, truncated) == (True, False)
    assert info["score"] == (0, 21)
    assert (sum(points), points[-1]) == (-21, -1)
    assert env.reset()[1]["score"] == (0, 0)


def test_time_limit_truncates():
    env, _ = make_env(episode_frames=3)
    assert [env.step(STAY)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.step(3), "an action is"),
        (lambda env: env.step(-1), "an action is"),
        (lambda env: env.reset(options={"ball": (391, 0)}), "cannot reset"),
        (lambda env: env.reset(options={"direction": (0, 1)}), "cannot reset"),
        (lambda env: env.reset(options={"bal": (1, 1)}), "cannot reset"),
        (lambda env: env.set_opponent_action(UP), "scripted"),
    ],
)
def test_invalid_calls_are_rejected(call, message):
    with pytest.raises(PongError, match=message):
        call(make_env()[0])


def test_frame_skip_sums_rewards():
    envs = make_vector_env(frame_skip=4)
    state = envs.simulator.state
    state.ball_x[:], state.ball_y[:], state.direction_x[:] = 5, 200, -1
    result = step_env(envs, [DOWN])
    assert (result.rewards[0], result.events[EVENT_NAMES.index("hits"), 0]) == (4, 1)
    assert (state.agent_y[0], state.ball_x[0]) == (190, 15)


def test_sticky_actions():
    envs = make_vector_env(env_count=1000, sticky_actions=0.25)
    step_env(envs, np.full(1000, DOWN))
    assert (envs.simulator.state.agent_y == 170).mean() == pytest.approx(0.25, abs=0.04)


def test_autoreset_is_per_environment():
    envs = make_vector_env(env_count=2, match=True, episode_frames=2)
    state = envs.simulator.state
    state.ball_x[0], state.ball_y[0], state.direction_x[0] = 5, 50, -1
    state.opponent_score[:] = 20
    first = step_env(envs, [UP, UP])
    assert first.terminal.tolist() == first.episode_end.tolist() == [True, False]
    assert (first.rewards.tolist(), state.opponent_score.tolist()) == ([-1, 0], [0, 20])
    second = step_env(envs, [UP, UP])
    assert (second.terminal.tolist(), second.episode_end.tolist()) == ([False] * 2, [False, True])
    assert state.agent_y.tolist() == [165, 170]
    screens = np.stack([envs.simulator.render_screen(index) for index in range(len(second.frames))])
    np.testing.assert_array_equal(second.frames, envs.preprocessor.preprocess(screens))


def test_vector_env_state_round_trip():
    settings = {"sticky_actions": 0.25, "episode_frames": 7, "obstacles": 1}
    original, restored = (make_vector_env(2, **settings) for _ in range(2))
    for _ in range(10):
        step_env(original, [UP, DOWN])
    assert restored.set_state(original.get_state())
    for _ in range(10):
        np.testing.assert_equal(step_env(restored, [DOWN, UP]), step_env(original, [DOWN, UP]))


def test_paper_reward_is_independent_of_hit_reward():
    envs = make_vector_env(frame_skip=4, hit_reward="once")
    state = envs.simulator.state
    state.ball_x[:], state.ball_y[:], state.direction_x[:] = 5, 200, -1
    result = step_env(envs, [DOWN])
    assert (result.rewards[0], result.events[EVENT_NAMES.index("paper_reward"), 0]) == (1, 4)
