"""Compiled functions, against their eager equivalents."""

import helpers
import keras
import numpy as np
import pytest
from keras import ops

from keras_pong import DQN, PolicyGradient, backend
from keras_pong.core.replay import ReplayIndices
from keras_pong.training.model_builder import build_learner, build_model
from keras_pong.training.trainer import Trainer


def make_model(function):
    """An object with the attributes that `compile_forward_pass` uses."""
    function.variables = []
    return function


@pytest.mark.parametrize("eager", [False, True])
def test_forward_pass_accepts_any_batch_size(eager):
    predict = backend.compile_forward_pass(make_model(lambda x: [2 * x, x[:, 0]]), eager)
    for count in 1, 2, 3:
        x = np.arange(2 * count, dtype=np.float32).reshape(count, 2)
        doubled, first_column = predict(x)
        np.testing.assert_array_equal(doubled, 2 * x, strict=True)
        np.testing.assert_array_equal(first_column, x[:, 0], strict=True)


def test_forward_pass_pads_a_batch_of_one():
    predict = backend.compile_forward_pass(make_model(lambda x: ops.zeros_like(x) + ops.size(x)))
    assert [predict(np.zeros(count, np.int32))[0][0] for count in (1, 2, 3)] == [2, 2, 3]


@pytest.mark.parametrize("eager", [False, True])
def test_nested_arguments_and_results(eager):
    def function(indices, extras):
        return {"b": ReplayIndices(indices.envs, indices.times), "a": extras["y"] - extras["x"]}

    run = backend.compile_function(function, list, eager)
    for x, y in np.int32([[[1], [5]], [[2], [9]]]):
        result = run(ReplayIndices(x, y), {"y": y, "x": x})
        assert (result["a"], result["b"].times, result["b"].envs) == (y - x, y, x)


@pytest.mark.parametrize("eager", [False, True])
def test_train_step(eager):
    inputs = keras.Input((1,))
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(inputs))
    optimizer = keras.optimizers.SGD()
    optimizer.build(model.trainable_variables)

    def compute_loss(batch):
        return ops.sum(model(batch)), {"size": ops.sum(batch)}

    def get_variables():
        return [*model.variables, *optimizer.variables]

    train_step = backend.compile_train_step(compute_loss, model, optimizer, get_variables, eager)
    assert train_step(np.float32([[2]]), 0.25) == {"loss": 2, "size": 2}
    assert train_step(np.float32([[2], [4]]), 0.5) == {"loss": 0.5 * 6 - 0.25 * 2, "size": 6}
    assert [weights.item() for weights in model.get_weights()] == [0.5 - 3, -0.25 - 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner_class", "make_config"),
    [(DQN, helpers.make_dqn_config), (PolicyGradient, helpers.make_pg_config)],
    ids=["dqn", "pg"],
)
def test_eager_training_matches_compiled(learner_class, make_config):
    learners = []
    for eager in False, True:
        config = make_config(steps=100, optimizer_epsilon=1e-4, eager=eager)
        learners.append(build_learner(config, learner_class, build_model(config, learner_class)))
        Trainer(config, learners[-1]).run()
    assert learners[0].update_count == learners[1].update_count >= 3
    for compiled, eager in zip(*(learner.get_variables() for learner in learners), strict=True):
        np.testing.assert_allclose(compiled.numpy(), eager.numpy(), rtol=1e-3, atol=1e-5)
