"""Episode statistics of a vector environment, between two rows of metrics.csv."""

import math
from typing import Any

import numpy as np

from keras_pong.config.metrics import Row
from keras_pong.envs.spec import EnvSpec
from keras_pong.envs.vector_env import StepResult
from keras_pong.errors import PongError


class EpisodeTracker:
    def __init__(self, env_spec: EnvSpec, env_count: int) -> None:
        self.env_spec = env_spec
        self.running_scores = np.zeros(env_count)
        self.final_scores: list[float] = []
        self.reward_total = 0.0
        self.event_totals = np.zeros(len(env_spec.event_names))
        self.action_counts = np.zeros(env_spec.action_count, np.int64)

    def record_actions(self, actions: Any) -> np.ndarray:
        """Count `actions`, and return them as an array. An invalid one would hang ale-py."""
        actions, action_count = np.asarray(actions), len(self.action_counts)
        try:
            if actions.shape != self.running_scores.shape or actions.dtype.kind not in "iu":
                raise ValueError
            self.action_counts += np.bincount(actions, minlength=action_count)
        except ValueError, TypeError:
            raise PongError(
                f"act must return {len(self.running_scores)} integers from 0 to "
                f"{action_count - 1}, one for each environment, not {actions!r:.80}"
            ) from None
        return actions

    def record_result(self, result: StepResult) -> None:
        if result.rewards.any() or result.events.any():
            self.reward_total += float(result.rewards.sum())
            self.event_totals += result.events.sum(axis=1)
            self.running_scores += result.scores
        if result.episode_end.any():
            self.final_scores += self.running_scores[result.episode_end].tolist()
            self.running_scores[result.episode_end] = 0

    def get_event_totals(self) -> dict[str, float]:
        return dict(zip(self.env_spec.event_names, self.event_totals.tolist(), strict=True))

    def pop_row(self) -> Row:
        """The statistics since the previous call."""
        row = {"reward": self.reward_total, "episodes": len(self.final_scores)}
        if self.final_scores:
            row["score"] = float(np.mean(self.final_scores))
        row |= self.env_spec.compute_row(self.get_event_totals(), self.action_counts)
        self.final_scores, self.reward_total = [], 0.0
        self.event_totals[:] = self.action_counts[:] = 0
        return {name: value for name, value in row.items() if not math.isnan(value)}

    def get_state(self) -> dict[str, Any]:
        return {
            "running_scores": self.running_scores,
            "final_scores": self.final_scores,
            "reward_total": self.reward_total,
            "event_totals": list(self.get_event_totals().items()),
            "action_counts": self.action_counts.tolist(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """An event that an earlier release did not count has an empty cell in the next row."""
        self.running_scores, self.final_scores = state["running_scores"], state["final_scores"]
        self.reward_total, totals = state["reward_total"], dict(state["event_totals"])
        self.event_totals[:] = [totals.get(name, math.nan) for name in self.env_spec.event_names]
        self.action_counts[:] = state["action_counts"] or 0
