"""The TensorFlow backend."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute

from keras_pong.backend.slots import index_variables


def initialize() -> None:
    """Run one graph, so that TensorFlow reads its environment variables now."""
    tf.function(tf.identity, autograph=False)(tf.constant(0.0))


def describe_device() -> str:
    devices = tf.config.list_physical_devices("GPU")
    details = tf.config.experimental.get_device_details(devices[0]) if devices else {}
    return f"{details.get('device_name', 'GPU' if devices else 'CPU')}, TensorFlow"


def compile_flat(
    function: Callable[..., list[tf.Tensor]],
    variables: Sequence[keras.Variable],
    examples: list[np.ndarray],
    sequential: bool,
) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
    """A graph for any batch size. TensorFlow finds the `variables` itself."""
    specs = [
        tf.TensorSpec((None, *each.shape[1:]) if each.ndim else (), each.dtype) for each in examples
    ]
    graph = tf.function(function, autograph=False).get_concrete_function(*specs)
    run = make_direct_call(graph, sequential)
    return lambda arrays: [tensor.numpy() for tensor in run(*map(tf.constant, arrays))]


def make_direct_call(graph: Any, sequential: bool) -> Callable[..., list[tf.Tensor]]:
    """Equivalent to `graph`, without its argument matching. This uses TensorFlow's internals.

    TensorFlow runs a graph on its own threads, but a single operation on the caller's. So with
    `sequential`, the graph is wrapped in the operation that calls a graph.
    """
    name, attributes, captured = graph.name, None, graph.captured_inputs
    if sequential:
        types = ([t.dtype.as_datatype_enum for t in side] for side in (graph.inputs, graph.outputs))
        name = b"StatefulPartitionedCall"
        attributes = "f", graph.name, "Tin", next(types), "Tout", next(types)
    run = partial(
        execute.execute, name, len(graph.outputs), attrs=attributes, ctx=context.context()
    )
    # The lambda refers to `graph`, because TensorFlow unregisters a graph that is garbage.
    return lambda *tensors, graph=graph: run(inputs=[*tensors, *captured]) or []


def compute_gradients(
    compute_loss: Callable[[], tuple[tf.Tensor, Any]],
    trainable_variables: Sequence[keras.Variable],
    all_variables: Sequence[keras.Variable],
) -> tuple[tf.Tensor, Any, list[tf.Tensor]]:
    with tf.GradientTape() as tape:
        loss, outputs = compute_loss()
    # As in JAX, a variable that the loss does not use has a gradient of zero.
    values = [variable.value for variable in trainable_variables]
    gradients = tape.gradient(loss, values, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return loss, outputs, [tf.convert_to_tensor(gradient) for gradient in gradients]


def compute_input_gradient(function: Callable[[Any], Any], inputs: tf.Tensor) -> list[tf.Tensor]:
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(inputs)
    return [outputs, tape.gradient(outputs, inputs)]


class FusedAdam(keras.optimizers.Optimizer):
    """Keras's Adam, with the same variables, in one pass over the weights instead of a dozen."""

    def __init__(self, learning_rate: float, epsilon: float, **options: Any) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2, self.epsilon = 0.9, 0.999, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.indices = index_variables(variables)
        slots = self.add_optimizer_variables(variables, ["momentum", "velocity"])
        self.momentums, self.velocities = slots

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: float) -> None:
        index, step = self.indices[id(variable)], tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self.momentums[index].value.handle,
            v=self.velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


Adam = FusedAdam
