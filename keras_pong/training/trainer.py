"""The training loop of both documents. Evaluation, logging and checkpoints are callbacks."""

from __future__ import annotations  # Keras is not imported with this module

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keras_pong.config.metrics import Row
from keras_pong.core.preprocessing import FrameStack
from keras_pong.core.seeds import Purpose, derive_seed
from keras_pong.envs.vector_env import VectorEnv
from keras_pong.inference.evaluation import Evaluation
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.episode_tracker import EpisodeTracker

if TYPE_CHECKING:
    from keras_pong.learners.base import Learner


class Trainer:
    """A learner and its vector environment. One environment is a batch of one."""

    def run(self) -> None:
        """Train until the budget is spent, or a callback sets `should_stop`."""
        self.notify_callbacks("on_training_start", self)
        while True:
            self.notify_callbacks("on_step", self)
            if self.should_stop or self.step_count >= self.config.steps:
                break
            self.step()
        self.notify_callbacks("on_training_end", self)

    def step(self) -> None:
        """Act, learn while the environments run, and store the transition."""
        decision = self.learner.act(self.frame_stack.get_observations())
        actions, extras = decision if isinstance(decision, tuple) else (decision, {})
        actions = self.episode_tracker.record_actions(actions)
        self.env.step_async(actions)
        try:
            self.learner.learn()
        finally:  # after an exception too, so that the state can be saved
            result = self.env.step_wait()
            self.learner.store_transition(self.frame_stack.newest_frames, actions, result, extras)
            self.frame_stack.push(result.frames, result.episode_end)
            self.episode_tracker.record_result(result)

    def notify_callbacks(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(*arguments)

    # Construction and state

    def __init__(
        self,
        config: RunConfig,
        learner: Learner,
        callbacks: Sequence[Callback] = (),
        start_time: float | None = None,
        env: VectorEnv | None = None,
    ) -> None:
        self.config, self.learner, self.callbacks = config, learner, callbacks
        self.episode_tracker = EpisodeTracker(config.env_spec, config.games)
        self.rows: list[Row] = []  # of metrics.csv
        self.evaluation: Evaluation | None = None  # of the current weights, if they have one
        self.best_evaluation = -math.inf
        self.should_stop = False
        self._start_time = time.monotonic() if start_time is None else start_time
        self.env = env or make_training_env(config, self.step_count)
        self.frame_stack = FrameStack(self.env.reset(), config)

    @property
    def step_count(self) -> int:
        return self.learner.step_count

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def is_interval_due(self, interval: int) -> bool:
        """Whether a multiple of `interval` has passed since the last row. 0 means never."""
        last_step = self.rows[-1]["step"] if self.rows else 0
        return interval > 0 and self.step_count // interval > last_step // interval

    def is_target_reached(self) -> bool:
        latest = self.rows[-1].get("evaluation") if self.rows else None
        target = self.config.target
        return latest is not None and target is not None and latest >= target

    def get_state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.get_state(),
            "env": self.env.get_state(),
            "frame_stack": self.frame_stack.frames,
            "episodes": self.episode_tracker.get_state(),
            "rows": self.rows,
            "best_evaluation": self.best_evaluation,
            "seconds": self.elapsed_seconds,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.learner.set_state(state["learner"])
        self.episode_tracker.set_state(state["episodes"])
        self.rows, self.best_evaluation = state["rows"], state["best_evaluation"]
        self._start_time -= state["seconds"]
        if self.env.set_state(state["env"]):
            self.frame_stack.frames = state["frame_stack"]
        else:  # the episodes in progress are lost, so new ones start
            self.frame_stack = FrameStack(self.env.reset(), self.config)
            self.learner.replay_buffer.truncate_episodes()
            self.episode_tracker.running_scores[:] = 0


def make_training_env(config: RunConfig, start_step: int) -> VectorEnv:
    """The seed depends on `start_step`, so a resumed run does not repeat its first episodes."""
    seed = derive_seed(config.seed, Purpose.TRAINING_ENVS, start_step)
    return config.env_spec.make_vector_env(config.make_preprocessor(), seed, config.games)


class Callback:
    """Hooks into a run, in the order in which they are first called. Override those needed."""

    def on_launch(self) -> None:
        """The settings are valid. The backend may not be loaded yet, which takes seconds."""

    def on_open(self, directory: RunDirectory) -> None:
        """The directory is locked."""

    def on_training_start(self, trainer: Trainer) -> None:
        """The trainer is built, and restored if the run is resumed."""

    def on_step(self, trainer: Trainer) -> None:
        """Before each step, and after the last one."""

    def on_evaluation_step(self, trainer: Trainer) -> None:
        """An evaluation's environments took a step."""

    def on_log(self, trainer: Trainer, row: Row) -> None:
        """`row` was added to `trainer.rows`."""

    def on_save(self, trainer: Trainer) -> None:
        """The checkpoint and the model were written."""

    def on_warning(self, message: str) -> None:
        """There is a problem that does not stop the run."""

    def on_training_end(self, trainer: Trainer) -> None:
        """The loop ended without an exception."""

    def on_close(self) -> None:
        """The run is over, for any reason."""
