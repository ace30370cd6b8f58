"""The networks: their layers, initial weights and serialization."""

import json
import zipfile

import keras
import numpy as np
import pytest
from keras import layers

from keras_pong import DQNConfig, PGConfig, PongError
from keras_pong.core.dead_units import DeadUnitDetector
from keras_pong.learners.registry import get_learner_spec
from keras_pong.training import model_builder

SMALL = {"height": 16, "width": 12, "crop_bot": False, "env": "sim"}


def build_model(config, encoder=None):
    return model_builder.build_model(config, get_learner_spec(config).load_class(), encoder)


def describe_layers(model):
    """Each layer's class name, output shape and activation, without the input layers."""
    input_layer_types = layers.InputLayer, layers.Permute, layers.Rescaling
    return [
        (type(layer).__name__, layer.output.shape[1:], layer.get_config().get("activation"))
        for layer in model.layers
        if not isinstance(layer, input_layer_types)
    ]


def make_random_inputs(model):
    shape = (5, *model.input_shape[1:])
    return np.random.default_rng(0).integers(256, size=shape).astype(model.input.dtype)


def randomize_weights(model):
    rng = np.random.default_rng(0)
    model.set_weights([rng.normal(0, 0.1, weights.shape) for weights in model.get_weights()])


@pytest.fixture(scope="module")
def paper():
    return build_model(DQNConfig(preset="paper"))


def test_paper_layers(paper):
    assert paper.input_shape == (None, 4, 60, 50)
    assert describe_layers(paper) == [
        ("Conv2D", (15, 13, 32), "relu"),
        ("MaxPooling2D", (8, 7, 32), None),
        ("Conv2D", (4, 4, 64), "relu"),
        ("Conv2D", (4, 4, 64), "relu"),
        ("Flatten", (1024,), None),
        ("Dense", (512,), "relu"),
        ("Dense", (3,), "linear"),
    ]
    kernels = [kernel.shape for kernel in paper.get_weights()[::2]]
    assert kernels == [(6, 6, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64), (1024, 512), (512, 3)]


def test_paper_initial_weights(paper):
    weights = paper.get_weights()
    for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
        assert abs(kernel).max() <= 0.04
        assert kernel.std() == pytest.approx(0.02 * 0.88, rel=0.06)  # of a truncated normal
        np.testing.assert_allclose(bias, 0.01)


def test_paper_input_is_unscaled_and_channels_last(paper):
    first = next(layer for layer in paper.layers if isinstance(layer, layers.Conv2D))
    stacks = make_random_inputs(paper)
    actual = keras.Model(paper.input, first.input)(stacks)
    np.testing.assert_array_equal(actual, stacks.transpose(0, 2, 3, 1))


def test_blog_layers():
    model = build_model(PGConfig(preset="blog"))
    assert model.input_shape == (None, 1, 80, 80)
    assert describe_layers(model) == [
        ("Conv2D", (78, 78, 2), "linear"),
        ("Flatten", (12168,), None),
        ("Dropout", (12168,), None),
        ("Dense", (6,), "linear"),  # the softmax is in the loss
    ]
    assert model.layers[-2].rate == 0.1


def test_blog_conv_layers():
    actual = describe_layers(build_model(PGConfig(preset="blog", conv_layers=2)))
    assert [layer[:2] for layer in actual[:3]] == [
        ("Conv2D", (78, 78, 2)),
        ("ReLU", (78, 78, 2)),
        ("Conv2D", (76, 76, 2)),
    ]


def test_paper_leaky_relu():
    actual = describe_layers(build_model(DQNConfig(preset="paper", activation="leaky_relu")))
    assert [layer[2] for layer in actual if layer[2]] == [*["leaky_relu"] * 4, "linear"]


@pytest.mark.parametrize("network", ["paper", "blog", "rows"])
def test_input_rescaling(network):
    model = build_model(DQNConfig(network=network, zero_level=255, white_level=5, **SMALL))
    (rescaling,) = (layer for layer in model.layers if isinstance(layer, layers.Rescaling))
    np.testing.assert_allclose(rescaling(np.array([[0, 245, 255]], np.uint8)), [[-51, -2, 0]])


def test_seed_determines_initial_weights():
    first, repeated, other = (
        build_model(PGConfig(preset="blog", seed=seed, **SMALL)).get_weights()[0]
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert (first != other).all()


def test_dueling_head():
    model = build_model(DQNConfig(preset="paper", dueling=True, **SMALL), encoder=lambda x: x)
    heads = {layer.units: layer for layer in model.layers if isinstance(layer, layers.Dense)}
    heads[1].bias.assign([10])
    heads[3].bias.assign([1, 2, 6])
    np.testing.assert_allclose(model(make_random_inputs(model)), [[8, 9, 13]] * 5)


def test_baseline_adds_value_output():
    model = build_model(PGConfig(preset="blog", baseline=True, **SMALL))
    assert model.output_shape == [(None, 3), (None, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("network", ["paper", "blog", "rows"])
def test_saved_model_needs_only_keras(network, tmp_path):
    model = build_model(DQNConfig(preset="paper", network=network, dueling=True, **SMALL))
    randomize_weights(model)
    model.save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        saved_layers = json.loads(archive.read("config.json"))["config"]["layers"]
    assert {layer["module"] for layer in saved_layers} == {"keras.layers"}
    loaded, stacks = keras.saving.load_model(tmp_path / "model.keras"), make_random_inputs(model)
    np.testing.assert_array_equal(loaded(stacks), model(stacks))


def test_incompatible_encoder_error():
    encoder = keras.Sequential([layers.Conv2D(4, 20)])
    with pytest.raises(PongError, match=r"cannot take images of shape \(16, 12, 4\)"):
        build_model(DQNConfig(preset="paper", **SMALL), encoder)


def test_find_dead_units():
    inputs, hidden = keras.Input((1,)), layers.Dense(3, activation="relu", name="hidden")
    model = keras.Model(inputs, layers.Dense(1)(hidden(inputs)))
    hidden.set_weights([np.array([[1, -1, 1]]), np.array([0, 0, -1.5])])
    dead = DeadUnitDetector(model).find_dead_units(np.array([[1], [2]], np.float32))
    assert {name: units.tolist() for name, units in dead.items()} == {
        "hidden": [False, True, False]
    }


def test_nature_layers():
    config = DQNConfig(env="ALE/Breakout-v5", network="nature", height=84, width=84, stack_size=4)
    model = build_model(config)
    assert model.input_shape == (None, 4, 84, 84)
    assert describe_layers(model)[:5] == [
        ("Conv2D", (20, 20, 32), "relu"),
        ("Conv2D", (9, 9, 64), "relu"),
        ("Conv2D", (7, 7, 64), "relu"),
        ("Flatten", (3136,), None),
        ("Dense", (512,), "relu"),
    ]
    kernels = [kernel.shape for kernel in model.get_weights()[:8:2]]
    assert kernels == [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64), (3136, 512)]
    assert model.output_shape == (None, 4)


def test_nature_minimum_frame_size():
    settings = SMALL | {"network": "nature", "height": 36, "width": 36}
    assert describe_layers(build_model(DQNConfig(**settings)))[2][1] == (1, 1, 64)
    with pytest.raises(PongError, match="at least 36 x 36, and they are 36 x 35; raise height"):
        build_model(DQNConfig(**settings | {"width": 35}))
