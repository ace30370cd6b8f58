"""Dead ReLUs: units that no observation activates, and that therefore get no gradient."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_pong import backend


class DeadUnitDetector:
    """Finds them in one model. A convolution's filter is one unit."""

    def __init__(self, model: keras.Model, eager: bool = False) -> None:
        relus = [layer for layer in model.layers if _is_relu(layer)]
        self.layer_names = [layer.name for layer in relus]
        if relus:
            self.activation_model = keras.Model(model.input, [layer.output for layer in relus])
            self._compute_maxima = backend.compile_function(
                self._compute_unit_maxima, lambda: model.variables, eager
            )

    def find_dead_units(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """For each ReLU layer, a mask of the units that are zero on all `observations`."""
        maxima = self._compute_maxima(observations) if self.layer_names else []
        return {name: maximum <= 0 for name, maximum in zip(self.layer_names, maxima, strict=True)}

    def _compute_unit_maxima(self, observations: Any) -> list[Any]:
        activations = keras.tree.flatten(self.activation_model(observations))
        return [ops.max(ops.reshape(each, (-1, each.shape[-1])), axis=0) for each in activations]


def _is_relu(layer: keras.Layer) -> bool:
    activation = getattr(layer, "activation", None)
    return isinstance(layer, keras.layers.ReLU) or activation is keras.activations.relu
