"""Categorical distributions."""

import numpy as np
import pytest

from keras_pong.core import distributions


def test_softmax_is_numerically_stable():
    logits = np.array([[0, np.log(3)], [1000, -1000], [-1000, -1000]])
    np.testing.assert_allclose(
        distributions.compute_softmax(logits), [[0.25, 0.75], [1, 0], [0.5, 0.5]]
    )


@pytest.mark.parametrize(("noise", "expected"), [(0, [1, 0, 0]), (0.5, [0.6, 0.2, 0.2])])
def test_add_uniform_noise(noise, expected):
    assert distributions.add_uniform_noise(np.array([[1.0, 0, 0]]), noise)[0] == pytest.approx(
        expected
    )


def test_sampling_frequencies():
    rows = np.array([[0.7, 0, 0.3], [0, 1, 0]])
    actions = distributions.sample_categorical(np.tile(rows, (10_000, 1)), np.random.default_rng(0))
    assert set(actions[::2]) == {0, 2}
    assert (actions[::2] == 0).mean() == pytest.approx(0.7, abs=0.02)
    assert set(actions[1::2]) == {1}


def test_sampling_with_unnormalized_probabilities():
    actions = distributions.sample_categorical(np.full((1000, 3), 0.3), np.random.default_rng(0))
    assert set(actions) == {0, 1, 2}
