"""Everything that depends on Keras's backend: start-up, gradients and compilation.

The functions here take and return NumPy arrays, alone or in tuples and dictionaries.
Importing this module loads neither Keras nor a backend.
"""

from keras_pong.backend.compilation import (
    compile_forward_pass,
    compile_function,
    compile_train_step,
    compute_input_gradient,
    describe_device,
    get_adam_class,
)
from keras_pong.backend.isolation import isolate_keras
from keras_pong.backend.startup import start_backend

__all__ = [
    "compile_forward_pass",
    "compile_function",
    "compile_train_step",
    "compute_input_gradient",
    "describe_device",
    "get_adam_class",
    "isolate_keras",
    "start_backend",
]
