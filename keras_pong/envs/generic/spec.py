"""The `EnvSpec` of a Gymnasium environment that the package knows only by its id."""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from keras_pong.envs.generic.vector_env import MAX_EPISODE_STEPS, GenericVectorEnv
from keras_pong.envs.spec import EnvSpec
from keras_pong.envs.vector_env import Preprocessor, VectorEnv
from keras_pong.errors import PongError, SettingError

TARGET_MARGIN = 0.03  # because early stopping selects an evaluation that was high by chance
MIN_IMAGE_SIZE = 16  # pixels; a smaller grid is flattened into a vector


class _Description(NamedTuple):
    observation_space: gymnasium.Space
    action_space: spaces.Discrete
    render_fps: float
    can_render: bool


def detect_observation_type(gymnasium_id: str) -> str:
    return "image" if _is_image(_describe_env(gymnasium_id).observation_space) else "vector"


class GenericSpec(EnvSpec):
    @property
    def default_settings(self) -> dict[str, Any]:
        """Training stops just above the return at which the environment is registered as solved."""
        registration = gymnasium.registry.get(self.gymnasium_id)
        if registration is None or (threshold := registration.reward_threshold) is None:
            return {}
        return {"target": round(threshold + TARGET_MARGIN * abs(threshold), 6)}

    @property
    def observation_space(self) -> gymnasium.Space:
        return self._description.observation_space

    @property
    def env_actions(self) -> Sequence[int]:
        space = self._description.action_space
        return range(int(space.start), int(space.start + space.n))

    @property
    def snapshots_per_second(self) -> float:
        return self._description.render_fps

    def make_vector_env(
        self,
        preprocessor: Preprocessor,
        seed: np.random.SeedSequence,
        env_count: int,
        *,
        single_episode: bool = False,
        render: bool = False,
    ) -> VectorEnv:
        options: dict[str, Any] = {"disable_env_checker": True}
        if single_episode and gymnasium.spec(self.gymnasium_id).max_episode_steps is None:
            options["max_episode_steps"] = MAX_EPISODE_STEPS
        if render:
            if not self._description.can_render:
                message = f"{self.gymnasium_id} cannot be drawn: it has no rgb_array render mode"
                raise PongError(message)
            options["render_mode"] = "rgb_array"
        envs = [self.make_env(**options) for _ in range(env_count)]
        return GenericVectorEnv(envs, self.settings, preprocessor, seed, single_episode, render)

    def make_env(self, **options: Any) -> gymnasium.Env:
        return _make_env(self.gymnasium_id, **options)

    def describe_episodes(self) -> str:
        limit = gymnasium.spec(self.gymnasium_id).max_episode_steps or MAX_EPISODE_STEPS
        return f"{super().describe_episodes()}, at most {limit:,} steps"

    @cached_property
    def _description(self) -> _Description:
        description = _describe_env(self.gymnasium_id)
        if _is_image(description.observation_space) != (self.settings.observation_type == "image"):
            raise SettingError(
                "observation_type",
                self.settings.observation_type,
                "{field} cannot be {value!r}: {name} has the observation space {space}",
                name=self.gymnasium_id,
                space=description.observation_space,
            )
        return description


def _make_env(gymnasium_id: str, **options: Any) -> gymnasium.Env:
    # `gymnasium.make` would import the module in "module:id", and a run's files name no code.
    if gymnasium_id not in gymnasium.registry:
        template = (
            "the environment {value!r} is not registered with Gymnasium; register it first, or "
            "in a command give {field} FILE.py:{value}"
        )
        raise SettingError("env", gymnasium_id, template)
    try:
        return gymnasium.make(gymnasium_id, **options)
    except (gymnasium.error.Error, ImportError) as error:
        template = "{field} {value} cannot be created: {reason}"
        raise SettingError("env", gymnasium_id, template, reason=error) from error


def _describe_env(gymnasium_id: str) -> _Description:
    with closing(_make_env(gymnasium_id, disable_env_checker=True)) as env:
        observation_space, action_space = env.observation_space, env.action_space
        render_fps = env.metadata.get("render_fps") or 30
        can_render = "rgb_array" in env.metadata.get("render_modes", ())
    if not isinstance(action_space, spaces.Discrete) or action_space.n < 2:
        template = (
            "{field} {value} has the action space {space}; the learners need Discrete actions, "
            "at least two, and cannot use continuous ones"
        )
        raise SettingError("env", gymnasium_id, template, space=action_space)
    if not observation_space.is_np_flattenable:
        template = "{field} {value} has the observation space {space}, which has no fixed size"
        raise SettingError("env", gymnasium_id, template, space=observation_space)
    return _Description(observation_space, action_space, render_fps, can_render)


def _is_image(space: gymnasium.Space) -> bool:
    """Whether observations are uint8 of shape (rows, columns), with 1 or 3 channels after."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) >= 2
        and space.shape[2:] in ((), (1,), (3,))
        and min(space.shape[:2]) >= MIN_IMAGE_SIZE
    )
