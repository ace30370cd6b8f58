"""The replay buffers, against a reference implementation that stores whole transitions."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pong.core.replay import ReplayBuffer, ReplayIndices, estimate_memory
from keras_pong.learners.policy_gradient.history import HistoryBuffer

GAMMA = 0.5


@dataclass
class Transition:
    stack: list
    action: int
    reward: float
    terminal: bool
    episode_end: bool


def get_reference_segment(transitions, time, n_steps):
    """The rewards from `time` on, and whether the last of them is terminal."""
    rewards = []
    for transition in transitions[time:][: n_steps or None]:
        if transition.episode_end and not transition.terminal:
            break  # its next observation is not stored
        rewards.append(transition.reward)
        if transition.terminal:
            return rewards, True
    return rewards, False


def fill_buffer(buffer, seed, step_count):
    """Add random transitions with distinct frames. Returns a list of them per environment."""
    rng, env_count = np.random.default_rng(seed), buffer.env_count
    reference = [[] for _ in range(env_count)]
    for time in range(step_count):
        rewards = rng.choice([-1, 0, 1], env_count, p=[0.1, 0.8, 0.1])
        terminated, truncated = rng.random((2, env_count)) < 0.08
        terminal = terminated | ((rewards != 0) & bool(seed % 2))
        episode_end, actions = terminated | truncated, rng.integers(6, size=env_count)
        frames = np.array([[[time, env]] for env in range(env_count)], np.uint8)
        buffer.add(frames, actions, rewards, terminal, episode_end, {"copy": actions})
        for env, transitions in enumerate(reference):
            stack = [frames[env].tolist()] * buffer.history_length
            if transitions and not transitions[-1].episode_end:
                stack[:-1] = transitions[-1].stack[1:]
            transitions.append(
                Transition(stack, actions[env], rewards[env], terminal[env], episode_end[env])
            )
        if rng.random() < 0.05:
            buffer.truncate_episodes()
            for transitions in reference:
                transitions[-1].episode_end = True
    return reference


def get_index_set(indices):
    return set(zip(indices.times.tolist(), indices.envs.tolist(), strict=True))


@pytest.mark.slow
@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    env_count=st.integers(1, 3),
    row_count=st.integers(10, 20),
    history_length=st.integers(1, 4),
    step_count=st.integers(0, 70),
    n_steps=st.sampled_from([1, 2, 5, 0]),
    is_history=st.booleans(),
)
def test_buffer_matches_reference(
    seed, env_count, row_count, history_length, step_count, n_steps, is_history
):
    arguments = row_count * env_count, env_count, (1, 2)
    options = {"gamma": GAMMA, "n_steps": n_steps, "history_length": history_length}
    if is_history or not n_steps:
        buffer = HistoryBuffer(*arguments, positive_fraction=0.5, **options)
    else:
        buffer = ReplayBuffer(*arguments, **options)
    reference = fill_buffer(buffer, seed, step_count)
    start = step_count - row_count + history_length - 1 if step_count > row_count else 0
    expected = {}
    for env in range(env_count):
        for time in range(start, step_count - n_steps):
            rewards, terminal = get_reference_segment(reference[env], time, n_steps)
            if rewards if n_steps else terminal:
                expected[time, env] = rewards, terminal

    rng = np.random.default_rng(seed)
    uniform = buffer.sample_indices(2000, rng)
    assert len(uniform.times) == (2000 if expected else 0)
    assert get_index_set(uniform) == set(expected)
    if not expected:
        assert buffer.sample(200, rng) is None
        return
    assert get_index_set(buffer.sample(200, rng).indices) <= set(expected)

    indices = ReplayIndices(*np.array(list(expected)).T)
    segments, batch = buffer.get_segments(indices), buffer.get_batch(indices)
    for i, ((time, env), (rewards, terminal)) in enumerate(expected.items()):
        assert batch.observations[i].tolist() == reference[env][time].stack
        assert batch.actions[i] == batch.extras["copy"][i] == reference[env][time].action
        assert (segments.lengths[i], segments.terminal[i]) == (len(rewards), terminal)
        assert segments.rewards[i].tolist() == rewards + [0] * (
            segments.rewards.shape[1] - len(rewards)
        )
        assert batch.returns[i] == pytest.approx(np.polyval(rewards[::-1], GAMMA))
        assert batch.discounts[i] == (0 if terminal else GAMMA ** len(rewards))
        if not terminal:
            assert batch.next_observations[i].tolist() == reference[env][time + len(rewards)].stack


@pytest.mark.parametrize(("buffer_class", "n_steps"), [(ReplayBuffer, 2), (HistoryBuffer, 0)])
def test_state_round_trip(buffer_class, n_steps):
    original, restored = (buffer_class(40, 2, (1, 2), n_steps=n_steps) for _ in range(2))
    fill_buffer(original, 1, 33)
    restored.set_state(original.get_state())
    np.testing.assert_equal(
        *(buffer.sample(50, np.random.default_rng(0)) for buffer in (restored, original))
    )


def make_history(rewards, capacity=1000, n_steps=0, **options):
    """One environment, in which every nonzero reward is terminal."""
    buffer = HistoryBuffer(capacity, 1, (1, 1), history_length=1, n_steps=n_steps, **options)
    for reward in np.array(rewards)[:, None]:
        buffer.add(np.zeros((1, 1, 1)), np.zeros(1), reward, reward != 0, np.array([False]))
    return buffer


def sample_times(buffer, count):
    return buffer.sample(count, np.random.default_rng(0)).indices.times


def test_monte_carlo_samples_only_finished_returns():
    buffer = make_history([0, 0, 1, 0, -1, 0, 0])
    assert set(sample_times(buffer, 200)) == {0, 1, 2, 3, 4}
    segments = buffer.get_segments(ReplayIndices(np.arange(5), np.zeros(5, int)))
    assert segments.rewards.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, -1, 0], [-1, 0, 0]]


def test_return_longer_than_capacity():
    buffer = make_history([0] * 11 + [1], capacity=4)
    indices = buffer.sample_indices(100, np.random.default_rng(0))
    assert set(indices.times) == {8, 9, 10, 11}
    assert buffer.get_segments(indices).lengths.tolist() == (12 - indices.times).tolist()


def test_sampling_is_uniform():
    times = sample_times(make_history([0] * 11, n_steps=1), 20_000)
    np.testing.assert_allclose(np.bincount(times), [2000] * 10, rtol=0.08)


@pytest.mark.parametrize(("fraction", "expected"), [(0, 0.1), (0.5, 0.55), (1, 1)])
def test_oversampling_frequency(fraction, expected):
    times = sample_times(
        make_history([0, 0, 0, 1] + [0, 0, 0, -1] * 9, positive_fraction=fraction), 4000
    )
    assert len(times) == 4000
    assert (times < 4).mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("recent_steps", "expected"), [(0, {0, 1, 4, 5}), (4, {4, 5}), (3, {5})])
def test_oversampling_recent_steps(recent_steps, expected):
    buffer = make_history(
        [0, 1, 0, -1, 0, 1, 0, -1], positive_fraction=1, recent_steps=recent_steps
    )
    assert set(sample_times(buffer, 200)) == expected


def test_oversampling_without_positive_returns():
    buffer = make_history([0, 1, 0, -1, 0, -1], capacity=4, positive_fraction=1)
    assert set(sample_times(buffer, 200)) == {2, 3, 4, 5}


def test_memory_estimate():
    buffer = HistoryBuffer(100, 4, (60, 50), history_length=4)
    zeros = np.zeros(4, bool)
    buffer.add(np.zeros((4, 60, 50)), zeros, zeros, zeros, zeros, {"probabilities": np.ones(4)})
    assert buffer.frames.nbytes == 100 * 60 * 50  # each frame once, as bytes
    arrays = buffer.frames, buffer.transitions, buffer.is_positive, buffer.return_lengths
    byte_count = sum(array.nbytes for array in (*arrays, *buffer.extras.values()))
    assert byte_count == estimate_memory(100, (60, 50), np.uint8)


def test_max_return_scales_by_stored_rewards_only():
    buffer, flags = ReplayBuffer(100, 1, (1,), gamma=0.9, max_return=5), np.array([False])
    for _ in range(10):
        buffer.add(np.zeros((1, 1)), np.array([0]), np.array([2.0]), flags, flags)
    batch = buffer.sample(3, np.random.default_rng(0))
    np.testing.assert_allclose(batch.returns, [0.5, 0.5, 0.5])  # 2 x 5 / (2 / (1 - 0.9))
