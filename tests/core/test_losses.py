"""The losses and their gradients, against hand-computed values."""

from math import log

import numpy as np
import pytest
import tensorflow as tf

from keras_pong.core import losses


def make_tensor(values):
    return tf.constant(values, tf.float32)


def compute_gradient(function, values):
    values = make_tensor(values)
    with tf.GradientTape() as tape:
        tape.watch(values)
        loss = function(values)
    return tape.gradient(loss, values, unconnected_gradients="zero").numpy()


@pytest.mark.parametrize(
    ("logits", "probabilities"),
    [([0, log(2), log(5)], [1 / 8, 2 / 8, 5 / 8]), ([50, -50, 0], [1, 0, 0])],
    ids=["moderate", "saturated"],
)
@pytest.mark.parametrize("advantage", [2, 0, -3])
def test_crossentropy_gradient(logits, probabilities, advantage):
    actions, weights = tf.constant([0, 1, 2]), make_tensor([advantage] * 3)
    actual = compute_gradient(
        lambda x: losses.compute_weighted_crossentropy(x, actions, weights), [logits] * 3
    )
    np.testing.assert_allclose(actual, advantage * (probabilities - np.eye(3)) / 3, atol=1e-6)


def test_crossentropy_with_weights_that_sum_to_zero():
    logits = make_tensor([[0, log(3)], [0, log(3)]])  # probabilities 1/4 and 3/4
    loss = losses.compute_weighted_crossentropy(logits, tf.constant([0, 1]), make_tensor([2, -2]))
    assert float(loss) == pytest.approx(-(2 * log(1 / 4) - 2 * log(3 / 4)) / 2)


@pytest.mark.parametrize(
    "compute_loss", [losses.compute_weighted_crossentropy, losses.compute_crossentropy_2017]
)
def test_sample_weights_have_no_gradient(compute_loss):
    logits, actions = make_tensor([[0, 1]]), tf.constant([0])
    assert compute_gradient(lambda weights: compute_loss(logits, actions, weights), [2]) == [0]


def test_crossentropy_2017_clips_and_averages_nonzero_weights():
    def compute_loss(logits):
        return losses.compute_crossentropy_2017(
            logits, tf.constant([0, 0, 1, 0]), make_tensor([2, -1, 5, 0])
        )

    logits = [[0, log(3)], [-50, 50], [-50, 50], [0, 0]]
    assert float(compute_loss(make_tensor(logits))) == pytest.approx(
        (2 * log(4) + log(1e-7)) / 3, rel=1e-5
    )
    expected = [[-0.5, 0.5], [0, 0], [0, 0], [0, 0]]  # 2 x (p - onehot) / 3, then no gradient
    np.testing.assert_allclose(compute_gradient(compute_loss, logits), expected, atol=1e-6)


@pytest.mark.parametrize(("logit", "expected"), [(-16, 1), (-16.2, 0)])  # log(1e-7) is -16.12
def test_crossentropy_2017_gradient_at_the_clip(logit, expected):
    actions, weights = tf.constant([0]), make_tensor([-1])
    actual = compute_gradient(
        lambda x: losses.compute_crossentropy_2017(x, actions, weights), [[logit, 0]]
    )
    np.testing.assert_allclose(actual, [[expected, -expected]], atol=1e-5)


def test_crossentropy_2017_with_only_zero_weights():
    assert (
        float(losses.compute_crossentropy_2017(make_tensor([[0, 1]]), [0], make_tensor([0]))) == 0
    )


@pytest.mark.parametrize(
    ("advantage", "expected"), [(2, [1, 1.8, 2.2, 0]), (-2, [0, -1.8, -2.2, -3]), (0, [0] * 4)]
)
def test_ppo_weights(advantage, expected):
    ratios = make_tensor([0.5, 0.9, 1.1, 1.5])
    weights = losses.compute_ppo_weights(make_tensor([advantage] * 4), ratios, 0.2)
    assert weights.numpy() == pytest.approx(expected)


def test_ppo_weights_give_the_gradient_of_the_clipped_objective():
    rng = np.random.default_rng(0)
    logits, actions = rng.normal(size=(50, 3)), tf.constant(rng.integers(3, size=50))
    advantages = make_tensor(rng.normal(size=50))
    behavior_probabilities = make_tensor(rng.uniform(0.2, 0.5, 50))

    def compute_ratios(x):
        return tf.gather(tf.nn.softmax(x), actions, batch_dims=1) / behavior_probabilities

    def compute_loss(x):
        weights = losses.compute_ppo_weights(advantages, compute_ratios(x), 0.2)
        return losses.compute_weighted_crossentropy(x, actions, weights)

    def compute_reference_loss(x):
        clipped = tf.clip_by_value(compute_ratios(x), 0.8, 1.2)
        return -tf.reduce_mean(tf.minimum(compute_ratios(x) * advantages, clipped * advantages))

    expected = compute_gradient(compute_reference_loss, logits)
    np.testing.assert_allclose(compute_gradient(compute_loss, logits), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("logits", "expected"),
    [([[7, 7, 7]], log(3)), ([[500, -500, 0]], 0), ([[0, 0, -500], [0, 0, 0]], log(6) / 2)],
)
def test_entropy(logits, expected):
    assert float(losses.compute_entropy(make_tensor(logits))) == pytest.approx(expected)


def test_gather_actions():
    values = losses.gather_actions(make_tensor([[1, 2, 3], [4, 5, 6]]), tf.constant([2, 0]))
    assert values.numpy().tolist() == [3, 4]


def test_squared_loss_is_not_clipped():
    assert losses.compute_squared_loss(make_tensor([100, -3])).numpy().tolist() == [10_000, 9]
    assert compute_gradient(losses.compute_squared_loss, [100, -3]).tolist() == [200, -6]


def test_huber_loss():
    errors = [-100, -1, -0.5, 0, 0.5, 1, 3]
    actual = losses.compute_huber_loss(make_tensor(errors))
    assert actual.numpy().tolist() == [99.5, 0.5, 0.125, 0, 0.125, 0.5, 2.5]
    assert compute_gradient(losses.compute_huber_loss, errors).tolist() == [
        -1,
        -1,
        -0.5,
        0,
        0.5,
        1,
        1,
    ]


def test_td_targets():
    next_q_values = make_tensor([[2, 8, 4], [-6, -2, -4], [9, 9, 9], [9, 9, 9]])
    returns, discounts = make_tensor([1, 0, 1, -1]), make_tensor([0.5, 0.5, 0, 0])
    assert losses.compute_td_targets(returns, discounts, next_q_values).numpy().tolist() == [
        5,
        -1,
        1,
        -1,
    ]


def test_double_q_targets():
    targets = losses.compute_double_q_targets(
        returns=make_tensor([1, 0, -1]),
        discounts=make_tensor([0.5, 0.25, 0]),
        next_q_values=make_tensor([[2, 8, 4], [-6, -2, -4], [9, 9, 9]]),
        next_online_q_values=make_tensor([[7, 0, 1], [0, 1, 3], [0, 5, 0]]),
    )
    assert targets.numpy().tolist() == [1 + 0.5 * 2, 0.25 * -4, -1]
