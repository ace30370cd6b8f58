"""One rollout that collects the data of all of `inspect`'s figures."""

import itertools
from collections import deque
from contextlib import closing
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from keras_pong.analysis.arrivals import Arrival, compute_centres, find_arrivals
from keras_pong.analysis.saliency import OcclusionSample, make_occlusion_sample
from keras_pong.config.fields import Count, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.core.seeds import Purpose, derive_seed, make_rng
from keras_pong.envs.pong import BALL, CourtGeometry, PongSpec
from keras_pong.envs.vector_env import Snapshot
from keras_pong.inference.agent import Agent
from keras_pong.inference.rollout import RolloutStep, run_rollout
from keras_pong.learners.run_config import RunConfig

STEPS_PER_ENV = 1_000
MAX_DEFAULT_STEPS = 16_000
OBSERVATION_SAMPLE_SIZE = 2_000  # approximately
OCCLUSION_INTERVAL = 5  # steps


class InspectSettings(Settings):
    steps: Annotated[PositiveCount, Field(ge=100, le=1_000_000)] | None = None
    """Steps to roll out. More find rarer misses. None: 4,000 on Atari, 16,000 elsewhere."""
    seed: Count = 0
    """Selects the episodes."""


class PongData(NamedTuple):
    """T snapshots of N environments."""

    court: CourtGeometry
    ball_positions: np.ndarray  # (T, N, 2): x and y, NaN when the ball is not visible
    points: np.ndarray  # (T, N) won or lost since the previous snapshot
    episode_starts: np.ndarray  # (T, N) true for an episode's first snapshot
    arrivals: list[list[Arrival]]  # for each environment
    observations: np.ndarray  # of environment 0's first `STEPS_PER_ENV` steps, in order
    occlusion_samples: list[OcclusionSample]  # of some of those, while the ball approaches

    @property
    def all_arrivals(self) -> list[Arrival]:
        return list(itertools.chain.from_iterable(self.arrivals))


class RolloutData(NamedTuple):
    step_count: int  # summed over environments
    env_count: int
    observation_sample: np.ndarray  # from all environments, at regular intervals
    pong: PongData | None  # None in any other environment


def collect_rollout_data(agent: Agent, config: RunConfig, settings: InspectSettings) -> RolloutData:
    """Roll `agent` out in the environment of `config`, with seeds that training never uses."""
    env_spec = config.env_spec
    max_env_count = env_spec.max_parallel_episodes // 4  # rendering is slower than evaluation
    step_count = settings.steps or min(max_env_count * STEPS_PER_ENV, MAX_DEFAULT_STEPS)
    env_count = int(np.clip(step_count // STEPS_PER_ENV, 1, max_env_count))
    length, sample_interval = step_count // env_count, max(step_count // OBSERVATION_SAMPLE_SIZE, 1)
    collector = None
    if isinstance(env_spec, PongSpec):
        collector = _PongCollector(agent, env_spec.court, env_count)
    env_seed = derive_seed(settings.seed, Purpose.EVALUATION)
    rng, sample = make_rng(settings.seed, Purpose.AGENT), []
    rollout = run_rollout(agent, config, env_count, env_seed, rng, render=collector is not None)
    with closing(rollout):
        for index, step in enumerate(itertools.islice(rollout, length)):
            if index % sample_interval == 0:
                sample.append(step.observations)
            if collector:
                collector.add_step(index, step)
    pong_data = collector.build_data() if collector else None
    return RolloutData(length * env_count, env_count, np.concatenate(sample), pong_data)


class _PongCollector:
    def __init__(self, agent: Agent, court: CourtGeometry, env_count: int) -> None:
        self.agent, self.court = agent, court
        self.ball_boxes: list[np.ndarray] = []
        # A snapshot precedes its frame, so these two lists are one entry ahead of the snapshots.
        self.points = [np.zeros(env_count, np.int64)]
        self.episode_starts = [np.ones(env_count, bool)]
        self.observations: list[np.ndarray] = []
        self.occlusion_samples: list[OcclusionSample] = []
        # The first snapshots of environment 0's latest steps, within its current rally.
        self.recent_snapshots: deque[Snapshot] = deque(maxlen=max(agent.config.history_length, 2))

    def add_step(self, index: int, step: RolloutStep) -> None:
        result = step.result
        if index < STEPS_PER_ENV:
            self.observations.append(step.observations[0].copy())
            self.recent_snapshots.append(result.snapshots[0])
            if index % OCCLUSION_INTERVAL == 0 and self._is_ball_approaching():
                history = list(self.recent_snapshots)[-self.agent.config.history_length :]
                sample = make_occlusion_sample(history, self.agent.preprocessor)
                self.occlusion_samples.append(sample)
            if result.scores[0] or result.episode_end[0]:
                self.recent_snapshots.clear()
        for snapshot in result.snapshots:
            self.ball_boxes.append(_get_ball_boxes(snapshot))
            self.points.append(snapshot.scores.astype(np.int64))
            self.episode_starts.append(result.episode_end & (snapshot is result.snapshots[-1]))

    def build_data(self) -> PongData:
        positions = compute_centres(np.array(self.ball_boxes))
        points, starts = np.array(self.points[:-1]), np.array(self.episode_starts[:-1])
        arrivals = [
            find_arrivals(positions[:, index], points[:, index], starts[:, index], self.court)
            for index in range(points.shape[1])
        ]
        observations, samples = np.stack(self.observations), self.occlusion_samples
        return PongData(self.court, positions, points, starts, arrivals, observations, samples)

    def _is_ball_approaching(self) -> bool:
        """False until the rally has filled the frame stack."""
        if len(self.recent_snapshots) != self.recent_snapshots.maxlen:
            return False
        boxes = np.array([_get_ball_boxes(self.recent_snapshots[index])[0] for index in (-2, -1)])
        previous, current = self.court.compute_distance(compute_centres(boxes)[:, 0])
        return bool(0 < current < previous)


def _get_ball_boxes(snapshot: Snapshot) -> np.ndarray:
    assert snapshot.boxes is not None
    return snapshot.boxes[:, BALL].astype(np.int16)
