"""The interface of a vector environment: N copies of one environment, stepped together."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Snapshot(NamedTuple):
    """One displayed frame of N environments, before it is played. No learner receives it."""

    screen: np.ndarray  # (rows, columns, 3) RGB, of environment 0
    boxes: np.ndarray | None  # Pong's objects, (N, 3, 4); see `keras_pong.envs.pong`
    scores: np.ndarray  # (N,) the change of score when this frame is played


class StepResult(NamedTuple):
    """The result of one step in N environments.

    An environment resets as soon as its episode ends, so its frame is the next episode's first.
    """

    frames: np.ndarray  # (N, *frame_shape), preprocessed
    rewards: np.ndarray  # (N,) float32, for training
    terminal: np.ndarray  # (N,) no reward follows: the episode terminated, or a life was lost
    episode_end: np.ndarray  # (N,) the episode terminated or was truncated
    # The remaining fields are for metrics and videos.
    scores: np.ndarray  # (N,) the change of the episode's score: points, or the unclipped reward
    events: np.ndarray  # (K, N) counts, in the order of `EnvSpec.event_names`
    snapshots: Sequence[Snapshot] = ()  # with `render`, one for each frame that is displayed


class Preprocessor(Protocol):
    """Converts an environment's raw observations to frames."""

    def preprocess(self, observations: np.ndarray | list[np.ndarray]) -> np.ndarray:
        """Frames from N vectors, N grayscale screens or N RGB screens."""


class VectorEnv(Protocol):
    """A step is two calls, so that a learner can train while the environments run."""

    def reset(self) -> np.ndarray:
        """Start an episode in every environment, and return the first frames."""

    def step_async(self, actions: np.ndarray) -> None:
        """Start a step. `actions` is (N,), of indices into `EnvSpec.action_names`."""

    def step_wait(self) -> StepResult:
        """Finish the step."""

    def get_state(self) -> dict[str, Any]:
        """The argument with which `set_state` continues exactly, where that is possible."""

    def set_state(self, state: dict[str, Any]) -> bool:
        """Continue from `state`. False if its episodes cannot be restored: `reset` must follow."""

    def close(self) -> None:
        """Release the environments."""
