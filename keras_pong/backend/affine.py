"""A forward pass as one matrix product, for a model that has no nonlinearity."""

from typing import Any

import keras
import numpy as np

from keras_pong.backend import compilation

_AFFINE_LAYERS = {
    *(keras.layers.InputLayer, keras.layers.Rescaling, keras.layers.Permute),
    *(keras.layers.Flatten, keras.layers.Dropout, keras.layers.Conv2D, keras.layers.Dense),
}


def is_affine(model: keras.Model) -> bool:
    """Whether `model`, outside training, maps floats to one output by y = W x + b."""
    linear = keras.activations.linear
    return (model.input.dtype, len(model.outputs)) == ("float32", 1) and all(
        type(layer) in _AFFINE_LAYERS and getattr(layer, "activation", linear) is linear
        for layer in model.layers
    )


class AffineForwardPass:
    """W is the model's Jacobian, and b its output at zero. Call `invalidate` after each update."""

    def __init__(self, model: keras.Model) -> None:
        self._zeros = np.zeros((model.output_shape[1], *model.input_shape[1:]), np.float32)
        self._coefficients: list[np.ndarray] = []

        def compute_diagonal(inputs: Any) -> Any:
            return keras.ops.diagonal(model(inputs))  # output i of example i

        self._linearize = compilation.compile_function(
            lambda zeros: compilation.compute_input_gradient(compute_diagonal, zeros),
            lambda: model.variables,
        )

    def invalidate(self) -> None:
        self._coefficients = []

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        self._coefficients = self._coefficients or self._linearize(self._zeros)
        bias, jacobian = self._coefficients
        return [inputs.reshape(len(inputs), -1) @ jacobian.reshape(len(bias), -1).T + bias]
