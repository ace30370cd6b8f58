"""Refusing a run that would not fit in memory, before the replay buffer has filled."""

import math

from keras_pong import system
from keras_pong.core import replay
from keras_pong.errors import SettingError
from keras_pong.learners.run_config import RunConfig

BACKEND_BYTES = 700e6


def estimate_memory(config: RunConfig) -> dict[str, float]:
    """The bytes that a run needs beyond `BACKEND_BYTES`, by the setting that they grow with."""
    preprocessor = config.make_preprocessor()
    shape, dtype = preprocessor.shape, preprocessor.dtype
    return {
        "replay_size": replay.estimate_memory(config.replay_size, shape, dtype),
        "games": config.games * config.env_spec.memory_per_env,
        **config.estimate_sample_memory(config.history_length * math.prod(shape)),
    }


def check_memory(config: RunConfig) -> None:
    estimates = estimate_memory(config)
    required, available = BACKEND_BYTES + sum(estimates.values()), system.get_available_memory()
    if required > available:
        name = max(estimates, key=estimates.__getitem__)
        raise SettingError(
            name,
            getattr(config, name),
            "this run needs about {required:,.1f} GB of memory and {available:,.1f} GB is "
            "available; lower {field}",
            required=required / 1e9,
            available=available / 1e9,
        )
