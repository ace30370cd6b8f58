"""Returns and advantages, against hand-computed values."""

import numpy as np
import pytest

from keras_pong.core import returns


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_discounted_returns_of_any_dtype(dtype):
    rewards = np.array([[0, 0, 1], [1, -1, 1], [0, -1, 0]], dtype)
    assert returns.compute_discounted_returns(rewards, 0.5).tolist() == [0.25, 0.75, -0.5]


@pytest.mark.parametrize(("gamma", "expected"), [(0.95, 0.08), (0.98, 0.36), (0.99, 0.61)])
def test_discounting_matches_the_blog(gamma, expected):
    rewards = np.array([[0] * 50 + [1]])
    assert returns.compute_discounted_returns(rewards, gamma)[0] == pytest.approx(
        expected, abs=0.005
    )


def test_bootstrap_discounts():
    lengths, terminal = np.array([1, 3, 3]), np.array([False, False, True])
    assert returns.compute_bootstrap_discounts(lengths, terminal, 0.5).tolist() == [0.5, 0.125, 0]


def test_centre_advantages():
    assert returns.centre_advantages(np.array([1.0, 2.0, 6.0])).tolist() == [-2, -1, 3]


def test_normalise_advantages():
    assert returns.normalise_advantages(np.array([1.0, 5.0])) == pytest.approx([0.5, 2.5])


def test_equal_returns_give_zero_advantages():
    assert returns.normalise_advantages(returns.centre_advantages(np.full(4, -1.0))).tolist() == [
        0,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("rewards", "gamma", "expected"),
    [([1, -1, 2, 0], 0.99, 0.05), ([0, 0, 0, 1], 0.9, 1), ([0, 0], 0.99, 1), ([1], 1, 0.005)],
)
def test_reward_scale(rewards, gamma, expected):
    assert returns.compute_reward_scale(np.array(rewards), gamma, 5) == pytest.approx(expected)
