"""A run's initial model: custom networks, and the weights of another run."""

import helpers
import keras
import numpy as np
import pytest
from keras import layers

import keras_pong
from keras_pong import DQN, DQNConfig, PongError
from keras_pong.cli import main
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import model_builder

IMAGE_SHAPE = 16, 13, 4


def make_pretrained(kind=keras.Sequential):
    """Two convolutions, whose weights no initializer would draw."""
    stack = [layers.Conv2D(2, 3, name="first"), layers.Conv2D(2, 3, name="second")]
    inputs = keras.Input(IMAGE_SHAPE)
    if kind is keras.Sequential:
        model = keras.Sequential([inputs, *stack])
    else:
        model = keras.Model(inputs, stack[1](stack[0](inputs)))
    model.set_weights([np.full(weight.shape, 0.125) for weight in model.weights])
    return model


def find_kept_weights(model):
    """For each of the pretrained weights, whether it still has its value."""
    return [bool((weight == 0.125).all()) for weight in model.get_weights()[:4]]


def test_function_keeps_pretrained_weights(tmp_path):
    pretrained = make_pretrained()
    config = helpers.make_dqn_config(steps=4)
    helpers.train_run(config, tmp_path, network=lambda images: pretrained(images))
    assert find_kept_weights(keras_pong.load_agent(tmp_path).model) == [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", [keras.Sequential, keras.Model])
@pytest.mark.parametrize("frozen", ["all", "first"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_frozen_weights_are_kept(kind, frozen, is_nested):
    encoder = make_pretrained(kind)
    (encoder if frozen == "all" else encoder.get_layer("first")).trainable = False
    if is_nested:
        encoder = keras.Sequential([encoder, layers.ReLU()])
    config = helpers.make_dqn_config(network="custom")
    model = model_builder.build_model(config, keras_pong.DQN, encoder)
    expected = [True, True, frozen == "all", frozen == "all"]
    assert find_kept_weights(model) == expected
    assert [not weight.trainable for weight in model.weights[:4]] == expected


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["dqn", "pg"])
def test_frozen_weights_survive_training_and_resume(learner, tmp_path):
    pretrained = make_pretrained(keras.Model)
    pretrained.get_layer("first").trainable = False
    config = helpers.make_dqn_config(steps=60)
    if learner == "pg":
        config = helpers.make_pg_config(steps=100, motion="stack", crop_bot=True)
    helpers.train_run(config, tmp_path, network=lambda images: pretrained(images))
    helpers.resume_run(tmp_path, steps=200)
    assert find_kept_weights(keras_pong.load_agent(tmp_path).model) == [True, True, False, False]
    assert find_kept_weights(pretrained) == [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize("make_config", [helpers.make_dqn_config, helpers.make_pg_config])
def test_regularizer_shrinks_weights(make_config, tmp_path):
    def get_norm(name, regularizer):
        encoder = keras.Sequential([layers.Conv2D(2, 3, kernel_regularizer=regularizer)])
        config = make_config(steps=200, learning_rate=0.01)
        helpers.train_run(config, tmp_path / name, network=encoder)
        return np.linalg.norm(keras_pong.load_agent(tmp_path / name).model.get_weights()[0])

    assert get_norm("l2", keras.regularizers.L2(1000)) < 0.7 * get_norm("plain", None)


class UnregisteredLayer(layers.Layer):
    def call(self, images):
        return images


@pytest.mark.parametrize(
    ("stack", "cause"),
    [
        ([layers.Lambda(lambda images: images)], "other than Lambda"),
        ([UnregisteredLayer()], "register your own"),
        ([layers.Conv2D(2, 3, data_format="channels_first")], "data_format='channels_first'"),
        (
            [layers.Conv2D(2, 8, 4), layers.Conv2D(2, 4, 2)],
            r"cannot take images of shape \(16, 13, 4\), which height, width",
        ),
    ],
)
def test_unusable_network_is_rejected_before_run_starts(stack, cause, tmp_path):
    with pytest.raises(PongError, match=cause):
        config = helpers.make_dqn_config()
        keras_pong.train(config, tmp_path / "run", network=keras.Sequential(stack))
    assert not (tmp_path / "run").exists()


def assert_same_weights(first, second):
    models = (keras_pong.load_agent(name).model for name in (first, second))
    for pair in zip(*(model.get_weights() for model in models), strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.slow
def test_init_from_starts_new_run_from_weights(tmp_path):
    source = helpers.train_run(helpers.make_dqn_config(steps=60), tmp_path / "source").folder
    config = helpers.make_dqn_config(steps=8, seed=5, gamma=0.5)
    result = keras_pong.train(config, tmp_path / "run", init_from=source)
    assert_same_weights(result.folder, source)
    assert RunDirectory(result.folder).read_config() == config.changed(init_from=str(source))
    source.rename(tmp_path / "moved")
    assert helpers.resume_run(result.folder, steps=12).steps == 12
    assert_same_weights(result.folder, tmp_path / "moved")


@pytest.mark.slow
def test_init_from_custom_network_is_reproducible(tmp_path):
    encoder = keras.Sequential([layers.Conv2D(2, 3), layers.Dropout(0.5)])
    config = helpers.make_dqn_config(steps=4)
    source = helpers.train_run(config, tmp_path / "source", network=encoder).folder
    config = config.changed(network="custom", init_from=str(source))
    first, second = (helpers.train_run(config, tmp_path / name).folder for name in "ab")
    assert helpers.read_raw_checkpoint(first) == helpers.read_raw_checkpoint(second)
    assert_same_weights(first, source)


@pytest.mark.slow
def test_init_from_flag_inherits_network_settings(tmp_path):
    flags = "--steps 8 --games 4 --replay-size 400 --evaluation-episodes 0 --opponent fallible"
    assert (
        main(["train-dqn", "--init-from", "dqn-sim", "--out", str(tmp_path), *flags.split()]) == 0
    )
    assert_same_weights(tmp_path, "dqn-sim")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("train-dqn --init-from dqn-sim --no-dueling", "it has --dueling on"),
        ("train-dqn --init-from dqn-sim --height 40", "it has --height"),
        ("train-pg --init-from dqn-sim", "use train_dqn.py"),
        ("train-dqn --init-from nobody", "nobody does not exist"),
        ("train-dqn --init-from dqn-sim --env CartPole-v1", "CartPole-v1 has vector observations"),
    ],
)
def test_init_from_flag_names_mismatch(flags, cause, tmp_path, capsys):
    assert cause in helpers.get_cli_error(capsys, *flags.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (DQNConfig(**helpers.CARTPOLE), r"3 actions, and this run needs \(1, 4\) and 2"),
        (helpers.make_pg_config(), "it has the other learner"),
    ],
)
def test_init_from_argument_names_mismatch(config, cause, tmp_path):
    with pytest.raises(PongError, match=f"init_from dqn-sim do not fit.*{cause}"):
        keras_pong.train(config, tmp_path / "run", init_from="dqn-sim")


def test_adapted_normalization_is_kept_in_model_and_target_network():
    normalization = keras.layers.Normalization()
    normalization.adapt(np.array([[1.0] * 4, [5.0] * 4]))  # mean 3, standard deviation 2
    config = DQNConfig(**helpers.CARTPOLE, network="custom")
    model = model_builder.build_model(config, DQN, keras.Sequential([normalization]))
    target_network = model_builder.build_learner(config, DQN, model).target_network
    for network in model, target_network:
        outputs = network.get_layer(normalization.name)(np.full((1, 4), 7.0))
        np.testing.assert_allclose(outputs, [[2, 2, 2, 2]], rtol=1e-5)
