"""Compiling functions of `keras.ops`, and turning a loss into a training step.

Each backend's module provides `initialize`, `compile_flat`, `compute_gradients`,
`compute_input_gradient`, `Adam` and `describe_device`.
"""

from __future__ import annotations  # Keras is not imported with this module

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_pong.backend.isolation import isolate_keras
from keras_pong.backend.startup import get_implementation

if TYPE_CHECKING:
    import keras

# Returns every variable that a function reads or assigns. It is called when the function is traced.
type VariableGetter = Callable[[], Sequence[keras.Variable]]
type LossFunction = Callable[[Any], tuple[Any, dict[str, Any]]]


def compile_function(
    function: Callable[..., Any],
    get_variables: VariableGetter,
    eager: bool = False,
    sequential: bool = False,
) -> Callable[..., Any]:
    """`function` of tensors, as a function of NumPy arrays whose first axis may have any length.

    It is traced at its first call. With `eager` it is never traced, so `print` and `breakpoint`
    show real values. `sequential` says that the operations form a chain, with no parallel branch.
    """
    import keras

    if eager:

        def call_eagerly(*arguments: Any) -> Any:
            results = function(*keras.tree.map_structure(keras.ops.convert_to_tensor, arguments))
            return keras.tree.map_structure(keras.ops.convert_to_numpy, results)

        return call_eagerly

    compiled: Callable[[list[np.ndarray]], list[np.ndarray]] | None = None
    result_structure: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        arrays = _flatten(arguments)
        if compiled is not None:
            return _unflatten(result_structure, iter(compiled(arrays)))

        def call_flat(*tensors: Any) -> list[Any]:
            nonlocal result_structure
            result_structure = function(*_unflatten(structure, iter(tensors)))
            return _flatten(result_structure)

        structure = _unflatten(arguments, iter([None] * len(arrays)))
        with isolate_keras():
            run = get_implementation().compile_flat(call_flat, get_variables(), arrays, sequential)
            results = run(arrays)
        compiled = run
        return _unflatten(result_structure, iter(results))

    return call


def compile_forward_pass(
    model: keras.Model, eager: bool = False
) -> Callable[[np.ndarray], list[np.ndarray]]:
    """`model` outside training, as a function from a batch of inputs to a list of its outputs."""
    import keras

    run = compile_function(
        lambda inputs: keras.tree.flatten(model(inputs)), lambda: model.variables, eager, True
    )

    def predict(inputs: np.ndarray) -> list[np.ndarray]:
        if len(inputs) != 1:
            return run(inputs)
        # On AVX2, oneDNN convolves one image up to a hundred times more slowly than two.
        return [output[:1] for output in run(inputs.repeat(2, axis=0))]

    return predict


def compile_train_step(
    compute_loss: LossFunction,
    model: keras.Model,
    optimizer: keras.Optimizer,
    get_variables: VariableGetter,
    eager: bool = False,
) -> Callable[[Any, float], dict[str, np.ndarray]]:
    """One step of gradient descent on `model`, as a function of a batch and a learning rate.

    `compute_loss(batch)` returns the loss and a dictionary of other tensors. The model's own
    losses, such as its regularizers', are added. The step returns the dictionary, with "loss".
    """

    def compute_total_loss(batch: Any) -> tuple[Any, dict[str, Any]]:
        loss, outputs = compute_loss(batch)
        return sum(model.losses, loss), outputs

    def train_step(batch: Any, learning_rates: Any) -> dict[str, Any]:
        variables = model.trainable_variables
        loss, outputs, gradients = get_implementation().compute_gradients(
            lambda: compute_total_loss(batch), variables, get_variables()
        )
        optimizer.learning_rate = learning_rates[0]
        optimizer.apply(gradients, variables)
        return {"loss": loss, **outputs}

    run = compile_function(train_step, get_variables, eager)
    return lambda batch, learning_rate: run(batch, np.array([learning_rate], np.float32))


def compute_input_gradient(function: Callable[[Any], Any], inputs: Any) -> list[Any]:
    """The tensor `function(inputs)`, and the gradient of its sum with respect to `inputs`."""
    return get_implementation().compute_input_gradient(function, inputs)


def get_adam_class(eager: bool = False) -> type[keras.Optimizer]:
    """Keras's Adam (Kingma and Ba, 2015), or unless `eager` the backend's faster equivalent."""
    import keras

    return keras.optimizers.Adam if eager else get_implementation().Adam


def describe_device() -> str:
    """The processor on which the networks run, and the backend."""
    return get_implementation().describe_device()


# `keras.tree` does the same, but takes longer than a small network's forward pass.
def _flatten(structure: Any) -> list[Any]:
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, tuple | list):
        return [leaf for child in structure for leaf in _flatten(child)]
    return [structure]


def _unflatten(structure: Any, leaves: Any) -> Any:
    if isinstance(structure, dict):
        return {key: _unflatten(structure[key], leaves) for key in sorted(structure)}
    if isinstance(structure, tuple | list):
        children = [_unflatten(child, leaves) for child in structure]
        return getattr(structure, "_make", type(structure))(children)
    return next(leaves)
