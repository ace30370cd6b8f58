"""Independent random streams derived from one seed.

Environments seeded s, s + 1, ... would be shared by runs with adjacent seeds. Hashing the seed
with its purpose separates runs from each other, and evaluation's episodes from training's.
"""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    WEIGHTS = 0
    LEARNER = 1
    TRAINING_ENVS = 2
    RUN_EVALUATION = 3  # the evaluations inside a run, which select its best model
    EVALUATION = 4  # `keras-pong evaluate`, and the other commands that roll out an agent
    AGENT = 5


def derive_seed(seed: int, purpose: Purpose, index: int = 0) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(int(purpose), index))


def make_rng(seed: int, purpose: Purpose) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose))
