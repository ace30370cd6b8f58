"""A subclass's own state in a checkpoint, and stale reads in a compiled loss."""

import random
from collections import Counter, deque, namedtuple

import helpers
import keras
import numpy as np
import pytest
from keras import ops

from keras_pong import DQNConfig, Learner, PongError
from keras_pong.storage import checkpoint

Transition = namedtuple("Transition", "action reward")
BATCH = np.ones((2, 1), np.float32)


def build_model():
    inputs = keras.Input((1,))
    return keras.Model(inputs, keras.layers.Dense(2)(inputs))


def make_learner(learner_class=Learner, eager=False, **attributes):
    config = DQNConfig(**helpers.CARTPOLE, eager=eager)
    learner = learner_class(config, build_model(), np.random.default_rng(0))
    vars(learner).update(attributes)
    return learner


@pytest.fixture
def restore_attribute(tmp_path):
    """Saves an attribute to a checkpoint, and loads it into a learner that has `initial`."""

    def restore(saved, initial=None, name="custom"):
        checkpoint.write_checkpoint(tmp_path / "state", make_learner(**{name: saved}).get_state())
        learner = make_learner(**{name: initial})
        learner.set_state(checkpoint.read_checkpoint(tmp_path / "state"))
        return getattr(learner, name)

    return restore


@pytest.mark.parametrize(
    "value",
    [
        *(3, 0.1, float("inf"), True, "a/b", None, np.float32(0.1), np.int64(3), np.array(2.5)),
        *(np.arange(6, dtype=np.int8).reshape(2, 3), np.zeros(0), [], {}, [1, [2.0, "a"]]),
        *((1, np.ones(2)), deque([1, 2], maxlen=3), {(1, 2): np.ones(2), "a/b": {3: 4}}),
        *({(1, 2)}, frozenset([1])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_value_round_trip(value, restore_attribute):
    assert repr(restore_attribute(value)) == repr(value)


def test_named_tuple_round_trip(restore_attribute):
    [transition] = restore_attribute(deque([Transition(1, 0.5)]), deque())
    assert transition._asdict() == {"action": 1, "reward": 0.5}


def test_dict_subclass_keeps_its_type(restore_attribute):
    assert repr(restore_attribute(Counter(a=2), Counter(b=1))) == "Counter({'a': 2})"


@pytest.mark.parametrize("make_generator", [np.random.default_rng, random.Random])
def test_generator_round_trip(make_generator, restore_attribute):
    assert (
        restore_attribute(make_generator(1), make_generator(2)).random()
        == make_generator(1).random()
    )


def build_optimizer():
    optimizer = keras.optimizers.Adam()
    optimizer.build(build_model().trainable_variables)
    return optimizer


@pytest.mark.parametrize(
    ("make_object", "get_variables"),
    [
        (lambda: keras.Variable(0.0), lambda variable: [variable]),
        (build_model, lambda model: model.variables),
        (lambda: {"a": [build_model()]}, lambda models: models["a"][0].variables),
        (build_optimizer, lambda optimizer: optimizer.variables),
        (keras.metrics.Mean, lambda metric: metric.variables),
        (lambda: keras.random.SeedGenerator(0), lambda generator: [generator.state]),
    ],
    ids=["variable", "model", "nested model", "optimizer", "metric", "seed generator"],
)
def test_keras_variables_are_restored_in_place(make_object, get_variables, restore_attribute):
    saved, initial = make_object(), make_object()
    variables = get_variables(initial)
    for variable in get_variables(saved):
        variable.assign(np.full(variable.shape, 7))
    restore_attribute(saved, initial)
    assert {value for variable in variables for value in np.ravel(variable.numpy())} == {7}


def test_names_of_other_learners_are_saved(restore_attribute):
    saved = build_model()
    restored = restore_attribute(saved, build_model(), name="target_network")
    np.testing.assert_equal(restored.get_weights(), saved.get_weights())
    assert restore_attribute(5, 0, name="point_count") == 5


def test_object_with_state_methods(restore_attribute):
    class Normalizer:
        def __init__(self, mean):
            self.mean = mean

        def get_state(self):
            return {"mean": self.mean}

        def set_state(self, state):
            self.mean = state["mean"]

    assert restore_attribute(Normalizer(np.ones(2)), Normalizer(np.zeros(2))).mean.tolist() == [
        1,
        1,
    ]


def test_function_keeps_its_initial_value(restore_attribute):
    assert restore_attribute(abs, round) is round


@pytest.mark.parametrize(
    ("make_saved", "make_initial"),
    [
        (build_model, lambda: None),
        (build_optimizer, keras.optimizers.Adam),
        (lambda: [object()], list),
    ],
    ids=["missing model", "unbuilt optimizer", "unsaved item"],
)
def test_unrestorable_state_is_rejected(make_saved, make_initial, restore_attribute):
    with pytest.raises(PongError, match=r"the saved Learner\.custom does not fit"):
        restore_attribute(make_saved(), make_initial())


class ScaledLoss(Learner):
    def compute_loss(self, batch):
        scale = self.scale["value"] if isinstance(self.scale, dict) else self.scale
        return 0 * ops.sum(self.model(batch)) + ops.sum(ops.convert_to_tensor(scale, "float32"))


@pytest.mark.parametrize(
    ("initial", "changed"),
    [(1.0, 2.0), (np.ones(1), np.zeros(1)), ({"value": 1.0}, {"value": 2.0})],
)
def test_stale_read_is_rejected(initial, changed):
    learner = make_learner(ScaledLoss, scale=initial)
    assert [learner.update(BATCH)["loss"] for _ in range(2)] == [1, 1]
    assert type(learner) is ScaledLoss
    learner.scale = changed
    with pytest.raises(PongError, match=r"the loss reads self\.scale, which has changed"):
        learner.update(BATCH)


def test_numpy_generator_in_a_compiled_loss_is_rejected():
    class NoisyLoss(Learner):
        def compute_loss(self, batch):
            return self.rng.random() * ops.sum(self.model(batch))

    learner = make_learner(NoisyLoss)
    learner.update(BATCH)
    with pytest.raises(PongError, match=r"the loss reads self\.rng"):
        learner.update(BATCH)


def test_variable_may_change():
    learner = make_learner(ScaledLoss, scale=keras.Variable(1.0))
    learner.update(BATCH)
    learner.scale.assign(2)
    assert learner.update(BATCH)["loss"] == 2


def test_eager_value_may_change():
    learner = make_learner(ScaledLoss, eager=True, scale=1.0)
    learner.update(BATCH)
    learner.scale = 2.0
    assert learner.update(BATCH)["loss"] == 2


def test_non_scalar_loss_is_rejected():
    class VectorLoss(Learner):
        def compute_loss(self, batch):
            return self.model(batch)[:, 0]

    with pytest.raises(PongError, match="compute_loss must return a scalar loss"):
        make_learner(VectorLoss).update(BATCH)
