"""Starts TensorFlow quietly before any test imports it, and makes property tests repeatable."""

import signal

from hypothesis import HealthCheck, settings

from keras_pong.backend import start_backend

start_backend()

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
