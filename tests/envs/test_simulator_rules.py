"""The simulator's rules and opponents, against hand-computed positions."""

import numpy as np
import pytest

from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.settings import SimulatorSettings
from keras_pong.envs.simulator import opponents
from keras_pong.envs.simulator.rules import PongState
from keras_pong.envs.simulator.simulator import Simulator


def make_simulator(count=1, **settings):
    simulator = Simulator(count, SimulatorSettings(**settings), np.random.default_rng(0))
    simulator.reset(np.ones(count, bool))
    return simulator


def make_state(ball, direction, count=1, **settings):
    """Both paddles are at y = 170, so they reach balls at y = 160 to 240."""
    state = make_simulator(count, **settings).state
    state.ball_x[:], state.ball_y[:] = ball
    state.direction_x[:], state.direction_y[:] = direction
    return state


def advance_frames(state, frames=1):
    """Rewards, points and hits of environment 0, with stationary paddles."""
    zero_moves = np.zeros(len(state.ball_x))
    events = [state.advance(zero_moves, zero_moves) for _ in range(frames)]
    return [[value[0] for value in column] for column in zip(*events, strict=True)][:3]


def test_serve_heights_and_directions():
    state = make_simulator(500).state
    assert set(state.ball_x) == {195}
    assert set(state.agent_y) == set(state.opponent_y) == {170}
    np.testing.assert_allclose(np.unique(state.ball_y), np.linspace(0, 390, 10))
    diagonals = set(zip(state.direction_x, state.direction_y, strict=True))
    assert diagonals == {(-1, -1), (-1, 1), (1, -1), (1, 1)}


def test_paddle_speed_and_bounds():
    simulator = make_simulator(3)
    simulator.advance(np.array([STAY, UP, DOWN]))
    assert simulator.state.agent_y.tolist() == [170, 165, 175]
    for _ in range(40):
        simulator.advance(np.array([STAY, UP, DOWN]))
    assert simulator.state.agent_y.tolist() == [170, 0, 340]


@pytest.mark.parametrize(("y", "direction", "wall"), [(3, -1, 0), (387, 1, 390)])
def test_wall_bounce(y, direction, wall):
    state = make_state((200, y), (1, direction))
    advance_frames(state)
    assert (state.ball_x[0], state.ball_y[0], state.direction_y[0]) == (205, wall, -direction)


@pytest.mark.parametrize(("y", "is_hit"), [(159, False), (160, True), (240, True), (241, False)])
def test_paddle_collision_range(y, is_hit):
    left, right = make_state((25, y - 5), (-1, 1)), make_state((375, y - 5), (1, 1))
    assert advance_frames(left) == [[is_hit], [0], [is_hit]]
    assert advance_frames(right) == [[0], [0], [False]]
    assert left.direction_x[0] == -right.direction_x[0] == (1 if is_hit else -1)


@pytest.mark.parametrize(("x", "direction", "point"), [(5, -1, -1), (385, 1, 1)])
def test_miss_scores_a_point(x, direction, point):
    state = make_state((x, 50), (direction, 1))
    assert advance_frames(state, 2) == [[point, 0], [point, 0], [False, False]]
    assert (state.ball_x[0], state.ball_y[0]) == (x, 60)


def test_corner_miss_skips_wall_bounce():
    state = make_state((5, 2), (-1, -1))
    advance_frames(state)
    assert (state.ball_y[0], state.direction_y[0]) == (-3, -1)


@pytest.mark.parametrize(
    ("hit_reward", "expected"),
    [("none", [0] * 6), ("once", [1, 0, 0, 0, 0, 0]), ("every-frame", [1, 1, 1, 1, 1, 0])],
)
def test_hit_reward_modes(hit_reward, expected):
    rewards, points, hits = advance_frames(make_state((5, 180), (-1, 1), hit_reward=hit_reward), 6)
    assert rewards == expected
    assert points == [0] * 6
    assert hits == [True] + [False] * 5


def test_contact_after_miss_is_not_a_hit():
    rewards, points, hits = advance_frames(make_state((5, 150), (-1, 1), hit_reward="once"), 3)
    assert (rewards, points, hits) == ([-1, 0, 0], [-1, 0, 0], [False] * 3)


@pytest.mark.parametrize(
    ("noise", "min_speed", "max_speed"),
    [({}, 5, 5), ({"direction_noise": 0.5}, 2.5, 7.5), ({"speed_noise": 2}, 3, 7)],
)
def test_noise_applies_only_to_opponent_hits(noise, min_speed, max_speed):
    opponent_hits, agent_hits = (
        make_state((375, 200), (1, 1), 2000, **noise),
        make_state((25, 200), (-1, 1), 9, **noise),
    )
    advance_frames(opponent_hits)
    advance_frames(agent_hits)
    speeds = -opponent_hits.direction_x * opponent_hits.speed_x
    assert (speeds.min(), speeds.max()) == pytest.approx((min_speed, max_speed), abs=0.03)
    assert set(agent_hits.direction_x * agent_hits.speed_x) == {5}


def test_speed_noise_accumulates_until_serve():
    state = make_state((375, 200), (1, 1), 200, speed_noise=1)
    state.speed_x[:] = 10
    advance_frames(state)
    assert 9 <= state.speed_x.min() < 10 < state.speed_x.max() <= 11
    state.serve(np.ones(200, bool))
    assert set(state.speed_x) == {5}


@pytest.mark.parametrize(("direction_noise", "speed_noise"), [(2, 0), (0, 8), (100, 100)])
def test_noisy_ball_speed_is_bounded(direction_noise, speed_noise):
    simulator = make_simulator(64, direction_noise=direction_noise, speed_noise=speed_noise)
    state, speeds = simulator.state, []
    for _ in range(600):
        x = state.ball_x.copy()
        simulator.advance(np.full(64, STAY))
        speeds.append(abs(state.ball_x - x))
        assert (state.direction_x[state.ball_x >= 380] < 0).all()
        assert (state.direction_x[state.ball_x <= 0] > 0).all()
    assert np.min(speeds) == pytest.approx(1)
    assert 10 < np.max(speeds) < 20 + 1e-9  # the agent's zone is 20 pixels deep


def test_track_ball():
    # The centres are level when the ball's y is the paddle's + 25.
    ball_y = np.array([100, 124, 125, 127, 130, 200])
    assert opponents.track_ball(np.full(6, 100), ball_y).tolist() == [-5, -5, 0, 0, 5, 5]


def count_opponent_results(opponent):
    """The opponent's hits and misses, against an agent that tracks the ball."""
    simulator = make_simulator(100, opponent=opponent)
    state, hit_count = simulator.state, 0
    for _ in range(600):
        is_outgoing = state.direction_x > 0
        moves = opponents.track_ball(state.agent_y, state.ball_y)
        events = simulator.advance(np.select([moves < 0, moves > 0], [UP, DOWN], STAY))
        hit_count += (is_outgoing & (state.direction_x < 0) & (events.points == 0)).sum()
    return hit_count, state.agent_score.sum()


def test_perfect_opponent_never_misses():
    hit_count, miss_count = count_opponent_results("perfect")
    assert hit_count >= 300
    assert miss_count == 0


def test_fallible_opponent_miss_rate():
    hit_count, miss_count = count_opponent_results("fallible")
    assert 0.02 < miss_count / (hit_count + miss_count) < 0.5


@pytest.mark.parametrize(
    ("x", "direction", "move"), [(300, 1, -5), (100, 1, 5), (300, -1, 5), (100, -1, 5)]
)
def test_fallible_opponent_reaction_zone(x, direction, move):
    state = make_state((x, 10), (direction, 1))
    state.opponent_y[:] = 100  # the ball is above it, and the middle is below
    assert opponents.move_fallibly(state).tolist() == [move]
    assert opponents.move_perfectly(state).tolist() == [-5]


@pytest.mark.parametrize("match", [False, True])
@pytest.mark.parametrize(("x", "direction"), [(5, -1), (385, 1)])
def test_match_serves_and_terminates(match, x, direction):
    state = make_state((x, 50), (direction, 1), match=match)
    state.agent_score[:] = state.opponent_score[:] = 20
    assert not state.is_match_over()[0]
    advance_frames(state)
    assert state.is_match_over()[0] == match
    assert (state.ball_x[0] == 195) == match


def test_mixed_opponent_alternates():
    state = PongState(4, SimulatorSettings(), np.random.default_rng(0))
    state.serve(np.ones(4, bool))
    state.ball_y[:] = 0  # far above the paddles, and not yet close
    assert opponents.move_mixed(state).tolist() == [-5, 0, -5, 0]
