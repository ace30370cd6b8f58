"""Each use of TensorFlow's internals, against the public API."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_pong.backend.tensorflow_backend import FusedAdam, make_direct_call


def trace_function():
    """A graph that reads and assigns a variable, and that variable."""
    total = tf.Variable(0.0)

    @tf.function(autograph=False)
    def accumulate(values, counts):
        return [values * total.assign_add(tf.reduce_sum(values)), counts + 1]

    specs = tf.TensorSpec((None,), tf.float32), tf.TensorSpec((None,), tf.uint8)
    return accumulate.get_concrete_function(*specs), total


@pytest.mark.parametrize("sequential", [False, True])
def test_direct_call_matches_the_graph(sequential):
    (reference, _reference_total), (graph, total) = trace_function(), trace_function()
    call = make_direct_call(graph, sequential)
    del graph
    gc.collect()
    for size in 2, 3:
        arguments = tf.range(size, dtype=tf.float32), tf.ones(size, tf.uint8)
        for actual, expected in zip(call(*arguments), reference(*arguments), strict=True):
            np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)
    assert total.numpy() == 4


@pytest.mark.parametrize("sequential", [False, True])
def test_direct_call_without_outputs(sequential):
    total = tf.Variable(0.0)

    @tf.function(autograph=False)
    def increment():
        total.assign_add(1)
        return []

    assert make_direct_call(increment.get_concrete_function(), sequential)() == []
    assert total.numpy() == 1


def test_fused_adam_matches_keras_adam():
    gradients = np.random.default_rng(0).normal(size=(20, 5)) * [1, 1e-2, 1e-4, 1e-6, 0]
    states = []
    for optimizer_class in FusedAdam, keras.optimizers.Adam:
        weights = [keras.Variable(np.zeros(size, np.float32)) for size in (2, 3)]
        optimizer = optimizer_class(0.1, epsilon=1e-5)
        for gradient in tf.constant(gradients, tf.float32):
            optimizer.apply([gradient[:2], gradient[2:]], weights)
        states.append([variable.numpy() for variable in (*weights, *optimizer.variables)])
    assert np.count_nonzero(np.concatenate(states[0][:2])) == 4
    for actual, expected in zip(*states, strict=True):  # a checkpoint relies on the same order
        np.testing.assert_allclose(actual, expected, rtol=1e-3, strict=True)
