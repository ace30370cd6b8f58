"""The RMSprop of Keras 2017, against hand-computed values."""

import keras
import numpy as np
from keras import ops

from keras_pong.core.optimizers import RMSprop2017


def test_rmsprop_2017_adds_epsilon_outside_the_root():
    variable, optimizer = keras.Variable([1.0, 1.0]), RMSprop2017(0.1, epsilon=1e-8)
    optimizer.apply([ops.array([2.0, 1e-8 * 10**0.5])], [variable])
    # sqrt(0.1 g^2) is 0.632 and 1e-8, so the steps are 0.1 sqrt(10) and half of that.
    np.testing.assert_allclose(variable.numpy(), [0.683772, 0.841886], rtol=1e-5)


def test_rmsprop_2017_keeps_a_mean_square_per_variable():
    variables = [keras.Variable([0.0]), keras.Variable([0.0])]
    optimizer = RMSprop2017(1.0, epsilon=1e-8)
    for gradients in [[10.0], [0.0]], [[-4.0], [10.0]]:
        optimizer.apply([ops.array(gradient) for gradient in gradients], variables)
    # The first mean square is 10, and then 0.9 x 10 + 0.1 x 16. The second is 0, and then 10.
    expected = [[-10 / 10**0.5 + 4 / 10.6**0.5], [-10 / 10**0.5]]
    np.testing.assert_allclose([variable.numpy() for variable in variables], expected, rtol=1e-5)
