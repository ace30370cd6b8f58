"""The JAX backend, for GPUs. JAX functions are pure, so variables are passed in and out."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
import numpy as np

Adam = keras.optimizers.Adam  # XLA fuses it


def initialize() -> None:
    jax.devices()
    # Serializing makes Keras import any installed TensorFlow. Now, its messages are muted.
    keras.saving.serialize_keras_object(keras.DTypePolicy("float32"))


def describe_device() -> str:
    device = jax.devices()[0]
    return f"{'CPU' if device.platform == 'cpu' else device.device_kind}, JAX"


def compile_flat(
    function: Callable[..., list[jax.Array]],
    variables: Sequence[keras.Variable],
    examples: list[np.ndarray],
    sequential: bool,
) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
    """JAX traces again for each new batch size."""

    @jax.jit
    def call_statelessly(values: list[jax.Array], arrays: list[jax.Array]) -> Any:
        return _call_with_values(lambda: function(*arrays), variables, values)

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        results, updates = call_statelessly([variable.value for variable in variables], arrays)
        for index, value in updates.items():  # overlaps with the device's computation
            variables[index].assign(value)
        return jax.device_get(results)

    return run


def compute_gradients(
    compute_loss: Callable[[], tuple[jax.Array, Any]],
    trainable_variables: Sequence[keras.Variable],
    all_variables: Sequence[keras.Variable],
) -> tuple[jax.Array, Any, list[jax.Array]]:
    trainable_ids = set(map(id, trainable_variables))
    others = [variable for variable in all_variables if id(variable) not in trainable_ids]
    variables, other_values = [*trainable_variables, *others], [each.value for each in others]

    def compute_loss_of(values: list[jax.Array]) -> Any:
        (loss, outputs), updates = _call_with_values(compute_loss, variables, values + other_values)
        return loss, (outputs, updates)

    differentiate = jax.value_and_grad(compute_loss_of, has_aux=True)
    (loss, (outputs, updates)), gradients = differentiate([v.value for v in trainable_variables])
    for index, value in updates.items():  # such as dropout's seed
        variables[index].assign(value)
    return loss, outputs, gradients


def compute_input_gradient(function: Callable[[Any], Any], inputs: jax.Array) -> list[jax.Array]:
    outputs, pull_back = jax.vjp(function, inputs)
    return [outputs, *pull_back(jax.numpy.ones_like(outputs))]


def _call_with_values(
    function: Callable[[], Any], variables: Sequence[keras.Variable], values: list[jax.Array]
) -> tuple[Any, dict[int, jax.Array]]:
    """The result of `function` when `variables` have `values`, and its assignments by index."""
    mapping = list(zip(variables, values, strict=True))
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        initial_values = [scope.get_current_value(variable) for variable in variables]
        result = function()
    final_values = enumerate(map(scope.get_current_value, variables))
    return result, {i: value for i, value in final_values if value is not initial_values[i]}
