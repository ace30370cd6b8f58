"""Evaluating an agent on whole episodes, with seeds that training never uses."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from keras_pong.config.fields import Count, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.core.seeds import Purpose, derive_seed, make_rng
from keras_pong.envs.spec import EnvSpec, Episodes
from keras_pong.inference.agent import Agent
from keras_pong.inference.rollout import RolloutStep, run_rollout
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.run_directory import ModelStatus


class TargetUnreachableError(Exception):
    """An evaluation was abandoned, because it could no longer reach its target."""


class EvaluationSettings(Settings):
    episodes: Annotated[PositiveCount, Field(le=100_000)] | None = None
    """Episodes to play. None: 10 on Atari, 100 elsewhere."""
    seed: Count = 0
    """Selects the episodes. It is hashed with its purpose, so no run trains on the same seeds."""


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The totals of each episode, and how they were obtained."""

    env_spec: EnvSpec
    episodes: Episodes
    conditions: str  # the protocol, without the seed
    seed_description: str
    model_status: ModelStatus | None = None

    @property
    def scores(self) -> np.ndarray:
        """Each episode's return. In Pong, the points won minus the points lost."""
        return self.episodes.scores

    @property
    def mean_score(self) -> float:
        return float(self.scores.mean())

    @property
    def hit_rate(self) -> float | None:
        """Balls returned, as a fraction of those that arrived. None if none was counted."""
        return self.summary().get("hit_rate")

    @property
    def primary_metric(self) -> float | None:
        """The measure of skill: the hit rate on the simulator, and otherwise the mean score."""
        return self.summary()[self.env_spec.primary_metric]

    @property
    def protocol(self) -> str:
        return f"{self.conditions}, {self.seed_description}"

    def summary(self) -> dict[str, Any]:
        summary = self.env_spec.summarize(self.episodes) | {"protocol": self.protocol}
        if status := self.model_status:
            summary |= {"model_step": status.step, "run_state": status.run_state}
        return summary

    def __repr__(self) -> str:
        lines = [self.env_spec.describe_summary(self.summary()), f"Protocol: {self.protocol}"]
        return "\n".join(lines + [f"Model: {self.model_status}"] * bool(self.model_status))


def get_evaluation_config(config: RunConfig, overrides: Mapping[str, Any]) -> RunConfig:
    """The run's own environment with `overrides`, and with episodes that always end."""
    config.for_evaluation(**overrides)  # validates them
    return config.for_evaluation(**config.env_spec.get_evaluation_overrides(overrides))


def evaluate_agent(
    agent: Agent,
    episode_count: int | None = None,
    seed: int = 0,
    overrides: Mapping[str, Any] | None = None,
    *,
    purpose: Purpose = Purpose.EVALUATION,
    on_step: Callable[[], Any] | None = None,
    target: float | None = None,
) -> Evaluation:
    """Play the agent's own environment, with `overrides` of its settings.

    With a `target`, this may raise `TargetUnreachableError` instead of finishing.
    """
    config = get_evaluation_config(agent.config, overrides or {})
    env_spec, rng = config.env_spec, make_rng(seed, Purpose.AGENT)
    episode_count = episode_count or env_spec.default_episode_count
    if env_spec.start_count and config.is_greedy:  # further episodes would be repetitions
        episode_count = min(episode_count, env_spec.start_count)
    batches = []
    with env_spec.pool_envs():
        for index, env_count in enumerate(_split_episodes(episode_count, env_spec)):
            env_seed = derive_seed(seed, purpose, index)
            rollout = run_rollout(agent, config, env_count, env_seed, rng, single_episode=True)
            with closing(rollout):
                for totals, idle_steps in _accumulate_episodes(rollout, env_count, env_spec):
                    if on_step:
                        on_step()
                    if target is not None and env_spec.is_target_unreachable(
                        target, episode_count, _convert_to_episodes(totals, env_spec), idle_steps
                    ):
                        raise TargetUnreachableError
            batches.append(totals)
    episodes = _convert_to_episodes(np.concatenate(batches, axis=1), env_spec)
    origin = " of the run's own evaluation episodes" * (purpose == Purpose.RUN_EVALUATION)
    conditions = _describe_conditions(agent.config, config, episode_count)
    return Evaluation(env_spec, episodes, conditions, f"seed {seed}{origin}", agent.status)


def _split_episodes(episode_count: int, env_spec: EnvSpec) -> list[int]:
    """The size of each batch. A full batch of deterministic episodes has every start once."""
    indices = range(episode_count)
    if env_spec.start_count:
        return list(map(len, itertools.batched(indices, env_spec.start_count, strict=False)))
    batch_count = math.ceil(episode_count / env_spec.max_parallel_episodes)
    return list(map(len, np.array_split(indices, batch_count)))


def _accumulate_episodes(
    rollout: Iterable[RolloutStep], env_count: int, env_spec: EnvSpec
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the totals so far, and the longest current run of steps without a change of score.

    Each environment plays one episode. Taking the first N to end would favour short episodes.
    """
    totals = np.zeros((2 + len(env_spec.event_names), env_count))
    is_active, idle_steps = np.ones(env_count, bool), np.zeros(env_count, int)
    for _, _, result in rollout:
        totals += np.vstack([result.scores, result.rewards, result.events]) * is_active
        is_active &= ~result.episode_end
        idle_steps = (idle_steps + 1) * (is_active & (result.scores == 0))
        yield totals, int(idle_steps.max())
        if not is_active.any():
            return


def _convert_to_episodes(totals: np.ndarray, env_spec: EnvSpec) -> Episodes:
    return Episodes(totals[0], totals[1], dict(zip(env_spec.event_names, totals[2:], strict=True)))


def _describe_conditions(trained: RunConfig, config: RunConfig, episode_count: int) -> str:
    env_spec = config.env_spec
    parts = [f"{episode_count:,} {env_spec.describe_episodes()}"]
    if count := env_spec.start_count:
        usage = "each played once" if episode_count <= count else "repeated"
        used_count = min(episode_count, count)
        parts.append(f"{used_count} of the only {count} starts (all seen in training), {usage}")
    parts.append(env_spec.describe_differences(trained))
    parts.append("greedy actions" if config.is_greedy else "actions sampled from the policy")
    return ", ".join(filter(None, parts))
