"""Building a run's initial model: from its seed, a user's encoder, or another run's weights."""

import keras

from keras_pong import backend
from keras_pong.config.settings import format_value
from keras_pong.core.networks import CustomEncoder
from keras_pong.core.seeds import Purpose, derive_seed, make_rng
from keras_pong.core.weights import copy_weights, iterate_layers
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.base import Learner
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import model_file
from keras_pong.storage.run_directory import RunDirectory


def build_learner(config: RunConfig, learner_class: type[Learner], model: keras.Model) -> Learner:
    with backend.isolate_keras(_derive_keras_seed(config, index=1)):  # for a subclass's networks
        return learner_class(config, model, make_rng(config.seed, Purpose.LEARNER))


def build_model(
    config: RunConfig, learner_class: type[Learner], encoder: CustomEncoder | None = None
) -> keras.Model:
    """An untrained model, whose initial weights depend only on `config.seed` and `encoder`."""
    shape, dtype = config.get_observation_spec()
    action_count = config.env_spec.action_count
    with backend.isolate_keras(_derive_keras_seed(config)):
        inputs = keras.Input(shape, dtype=dtype)
        model = learner_class.build_model(config, inputs, action_count, encoder)
        if model.outputs[0].shape[1:] != (action_count,):
            raise PongError(
                f"the first output of {learner_class.__name__}.build_model has shape "
                f"{model.outputs[0].shape}; it must be (None, {action_count})"
            )
        if encoder is None and learner_class.build_model.__module__.startswith("keras_pong."):
            return model
        _check_data_format(model)
        model = model_file.copy_model(model)  # so that training leaves the user's layers alone
        return _reinitialize(model) if isinstance(encoder, keras.Layer) else model


def load_initial_model(
    config: RunConfig, learner_class: type[Learner], encoder: CustomEncoder | None = None
) -> keras.Model:
    """The model of `config`, with the weights of the run `config.init_from`."""
    source = RunDirectory.find(str(config.init_from))
    with backend.isolate_keras(_derive_keras_seed(config)):  # for dropout's seed
        trained = model_file.read_model(source.get_model_path())
    uses_trained_layers = config.network == "custom" and encoder is None
    model = trained if uses_trained_layers else build_model(config, learner_class, encoder)
    source_config = source.read_config()
    differences = [
        f"{{{name}}} {format_value(getattr(source_config, name, None))}"
        for name in config.architecture_settings
        if getattr(config, name) != getattr(source_config, name, None)
    ]
    actual = trained.input_shape[1:], trained.outputs[0].shape[1]
    expected = config.get_observation_spec()[0], config.env_spec.action_count
    shapes = "input shape {} and {} actions, and this run needs {} and {}"
    has_same_shapes = [w.shape for w in model.weights] == [w.shape for w in trained.weights]
    if source_config.learner != config.learner:
        reason = "the other learner"
    elif actual != expected:
        reason = "; ".join([*differences, shapes.format(*actual, *expected)])
    elif not has_same_shapes or (uses_trained_layers and differences):
        reason = "; ".join(differences) or "other layers"
    else:
        copy_weights(trained, model)
        return model
    template = "the weights of {field} {value} do not fit this run's network: it has " + reason
    raise SettingError("init_from", config.init_from, template)


def _reinitialize(model: keras.Model) -> keras.Model:
    """A copy with weights drawn from the run's seed, except those of frozen layers."""
    clone = keras.models.clone_model(model)
    for source, target in zip(iterate_layers(model), iterate_layers(clone), strict=True):
        if not source.trainable:
            target.trainable = False
        if not source.trainable_weights:  # frozen, or fitted by `adapt`
            copy_weights(source, target)
    return clone


def _check_data_format(model: keras.Model) -> None:
    for layer in iterate_layers(model):
        is_spatial = not isinstance(layer, keras.layers.Flatten)
        if is_spatial and getattr(layer, "data_format", None) == "channels_first":
            raise PongError(
                f"the layer {layer.name} has data_format='channels_first', perhaps from Keras's "
                "image_data_format; the network's images are channels last"
            )


def _derive_keras_seed(config: RunConfig, index: int = 0) -> int:
    return int(derive_seed(config.seed, Purpose.WEIGHTS, index).generate_state(1)[0])
