"""An agent as one plain Keras model, from raw observations to the environment's actions."""

import math
from typing import Any

import gymnasium
import keras
import numpy as np
from keras import KerasTensor, ops

from keras_pong import backend
from keras_pong.core.preprocessing import FramePreprocessor, build_observations
from keras_pong.inference.agent import Agent


def build_exported_model(agent: Agent) -> keras.Model:
    """Its input is (batch, history_length, *raw shape), oldest first. Its output is (batch,)."""
    config, length = agent.config, agent.config.history_length
    with backend.isolate_keras():
        inputs = _make_input(agent.env_spec.observation_space, length)
        frames = _preprocess(agent, ops.reshape(inputs, (-1, *inputs.shape[2:])))
        frames = ops.reshape(frames, (-1, length, *agent.preprocessor.shape))
        observations = build_observations(frames, config.motion, ops)
        preferences = keras.tree.flatten(agent.model(observations))[0]
        indices = ops.argmax(preferences, axis=1) if config.is_greedy else _sample(preferences)
        actions = ops.take(np.array(agent.env_spec.env_actions, np.int32), indices)
        return keras.Model(inputs, actions, name="policy")


def _make_input(space: gymnasium.Space, length: int) -> KerasTensor:
    """A space other than Box or Discrete takes the vectors of `gymnasium.spaces.flatten`."""
    if isinstance(space, gymnasium.spaces.Discrete):
        return keras.Input((length,), dtype="int32", name="observations")
    is_box = isinstance(space, gymnasium.spaces.Box)
    box: Any = space if is_box else gymnasium.spaces.flatten_space(space)
    dtype = "uint8" if box.dtype == np.uint8 else "float32"
    return keras.Input((length, *box.shape), dtype=dtype, name="observations")


def _preprocess(agent: Agent, observations: KerasTensor) -> KerasTensor:
    preprocessor, space = agent.preprocessor, agent.env_spec.observation_space
    if isinstance(preprocessor, FramePreprocessor):
        screens = ops.cast(observations, "float32")
        if screens.shape[3:] == (3,):
            screens = ops.round(ops.image.rgb_to_grayscale(screens, data_format="channels_last"))
        screens = ops.reshape(screens, (-1, *screens.shape[1:3]))
        return preprocessor.quantize(preprocessor.resize(screens, ops), ops)
    if isinstance(space, gymnasium.spaces.Discrete):
        observations = ops.one_hot(observations - int(space.start), int(space.n))
    return preprocessor.rescale(
        ops.reshape(ops.cast(observations, "float32"), (-1, *preprocessor.shape))
    )


def _sample(logits: KerasTensor) -> KerasTensor:
    """Inverse transform sampling. `GaussianNoise` is the built-in layer with a random output."""
    normal = keras.layers.GaussianNoise(1.0)(ops.zeros_like(logits[:, :1]), training=True)
    uniform = 0.5 + 0.5 * ops.erf(normal / math.sqrt(2))
    cumulative = ops.cumsum(ops.softmax(logits), axis=1)
    return ops.sum(ops.cast(cumulative[:, :-1] <= uniform, "int32"), axis=1)
