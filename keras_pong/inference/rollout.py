"""The rollout loop: a trained agent acting in a vector environment."""

from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from keras_pong.core.preprocessing import FrameStack
from keras_pong.envs.vector_env import StepResult
from keras_pong.inference.agent import Agent
from keras_pong.learners.run_config import RunConfig


class RolloutStep(NamedTuple):
    """One step of N environments."""

    observations: np.ndarray  # (N, ...) the network's inputs
    actions: np.ndarray  # (N,) the indices chosen from them
    result: StepResult


def run_rollout(
    agent: Agent,
    config: RunConfig,
    env_count: int,
    env_seed: np.random.SeedSequence,
    rng: np.random.Generator,
    *,
    single_episode: bool = False,
    render: bool = False,
) -> Generator[RolloutStep]:
    """Yield steps of `config`'s environment until the generator is closed.

    `rng` samples a stochastic policy's actions. `render` fills `StepResult.snapshots`.
    With `single_episode`, an environment's steps after its first episode are undefined.
    """
    env = config.env_spec.make_vector_env(
        config.make_preprocessor(),
        env_seed,
        env_count,
        single_episode=single_episode,
        render=render,
    )
    with closing(env):
        frame_stack = FrameStack(env.reset(), config)
        while True:
            observations = frame_stack.get_observations()
            actions = agent.choose_actions(observations, rng)
            env.step_async(actions)
            result = env.step_wait()
            yield RolloutStep(observations, actions, result)
            frame_stack.push(result.frames, result.episode_end)
