"""The optimizer of the Keras on which the blog ran."""

from typing import Any

import keras
from keras import ops

from keras_pong.backend.slots import index_variables


class RMSprop2017(keras.optimizers.Optimizer):
    """RMSprop (Tieleman and Hinton, 2012), as in Keras 1.2.2 and 2.0.2.

    The step is g / (sqrt(a) + epsilon). Keras 3's is g / sqrt(a + epsilon).
    """

    def __init__(
        self, learning_rate: float, epsilon: float, rho: float = 0.9, **options: Any
    ) -> None:
        super().__init__(learning_rate, **options)
        self.epsilon, self.rho = epsilon, rho

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.indices = index_variables(variables)
        self.mean_squares = self.add_optimizer_variables(variables, "mean_square")

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        mean_square = self.mean_squares[self.indices[id(variable)]]
        updated = self.rho * mean_square + (1 - self.rho) * ops.square(gradient)
        self.assign(mean_square, updated)
        self.assign_sub(variable, learning_rate * gradient / (ops.sqrt(updated) + self.epsilon))
