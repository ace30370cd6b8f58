"""Finding an optimizer's per-variable state through Keras's public API."""

import keras


def index_variables(variables: list[keras.Variable]) -> dict[int, int]:
    """Each variable's index, by the `id` of the object that `Optimizer.update_step` receives.

    That object is the Keras variable, or on TensorFlow the `tf.Variable` inside it.
    """
    is_wrapped = keras.backend.backend() == "tensorflow"
    return {id(each.value if is_wrapped else each): i for i, each in enumerate(variables)}
