"""Separating this package's use of Keras from the process-wide state of its caller."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_LOCK = threading.RLock()  # Keras draws its initializers' seeds from the global `random` module


@contextmanager
def preserve_random_state(seed: int | None = None) -> Iterator[None]:
    """Restore the global generators of `random` and NumPy on exit. Inside, `seed` seeds them."""
    with _LOCK:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def isolate_keras(seed: int | None = None) -> Iterator[None]:
    """Build, load or trace models in float32 with channels last, whatever the caller has set."""
    import keras

    config = keras.config
    with preserve_random_state(seed):
        data_format, floatx, policy = (
            config.image_data_format(),
            config.floatx(),
            config.dtype_policy(),
        )
        config.set_image_data_format("channels_last")
        config.set_floatx("float32")
        config.set_dtype_policy("float32")
        try:
            yield
        finally:
            config.set_image_data_format(data_format)
            config.set_floatx(floatx)
            config.set_dtype_policy(policy)
