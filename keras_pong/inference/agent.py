"""A trained agent: a model, and the preprocessing that it was trained with."""

from __future__ import annotations  # Keras is not imported with this module

from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from keras_pong import backend
from keras_pong.core import distributions
from keras_pong.core.preprocessing import FrameStack
from keras_pong.core.seeds import Purpose, make_rng
from keras_pong.errors import PongError
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import model_file
from keras_pong.storage.run_directory import ModelStatus, RunDirectory

if TYPE_CHECKING:
    import keras


class Agent:
    """Plays a plain Gymnasium environment: `reset()` at each episode's start, then `act`."""

    def __init__(
        self,
        config: RunConfig,
        model: keras.Model,
        seed: int = 0,
        status: ModelStatus | None = None,
    ) -> None:
        self.config, self.model, self.status = config, model, status
        self.env_spec, self.preprocessor = config.env_spec, config.make_preprocessor()
        self.rng = make_rng(seed, Purpose.AGENT)
        self._observation_space = self.env_spec.observation_space
        self._forward_pass = backend.compile_forward_pass(model)
        self.adapt_to(None)

    @classmethod
    def load(cls, name: str | Path, best: bool = False, seed: int = 0) -> Agent:
        directory = RunDirectory.find(name)
        config, path = directory.read_config(), directory.get_model_path(best)
        expected = config.get_observation_spec()[0], (config.env_spec.action_count,)
        status, model = directory.read_model_status(best), model_file.read_model(path)
        actual = model.input_shape[1:], model.outputs[0].shape[1:]
        if actual != expected:
            raise PongError(
                f"{path} has input and output shapes {actual}; "
                f"{directory.config_path} requires {expected}"
            )
        return cls(config, model, seed, status)

    def make_env(self, **options: Any) -> gymnasium.Env:
        """The environment that the agent was trained for. `options` go to `gymnasium.make`."""
        env = self.env_spec.make_env(**options)
        self.adapt_to(env)
        return env

    def adapt_to(self, env: gymnasium.Env | None) -> None:
        """Use the actions and frame skip of `env`, or raise `PongError` naming the mismatch."""
        self._adapter = self.env_spec.adapt_env(env)
        self.reset()

    def reset(self) -> None:
        self.frame_stack: FrameStack | None = None
        self._call_count = self._env_action = 0
        self._adapter.reset()

    def act(self, observation: Any) -> int:
        """The environment's action for one raw observation."""
        observation = self._check_observation(observation)
        if self._call_count % self._adapter.action_repeat == 0:
            frames = self.preprocessor.preprocess([observation])
            if self.frame_stack is None:
                self.frame_stack = FrameStack(frames, self.config)
            else:
                self.frame_stack.push(frames, episode_end=np.array([False]))
            [index] = self.choose_actions(self.frame_stack.get_observations(), self.rng)
            self._env_action = self._adapter.convert_action(index)
        self._call_count += 1
        return self._env_action

    def compute_preferences(self, observations: np.ndarray) -> np.ndarray:
        """Q-values or logits, (N, A), for a batch of the network's inputs."""
        return self._forward_pass(observations)[0]

    def choose_actions(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Action indices, (N,), for a batch of the network's inputs, without exploration."""
        preferences = self.compute_preferences(observations)
        if self.config.is_greedy:
            return preferences.argmax(axis=1)
        return distributions.sample_categorical(distributions.compute_softmax(preferences), rng)

    def __getstate__(self) -> dict[str, Any]:
        """A compiled function cannot be pickled, so it is compiled again after unpickling."""
        return vars(self) | {"model": model_file.serialize_model(self.model), "_forward_pass": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.model = model_file.deserialize_model(state["model"])
        self._forward_pass = backend.compile_forward_pass(self.model)

    def _check_observation(self, observation: Any) -> Any:
        space = self._observation_space
        if isinstance(space, gymnasium.spaces.Box):  # its bounds are often not enforced
            observation = np.asarray(observation)
            is_typed = self.config.observation_type == "vector" or observation.dtype == space.dtype
            if observation.shape == space.shape and is_typed:
                return observation
            actual = f"{observation.dtype} of shape {observation.shape}"
            expected = f"{space.dtype} of shape {space.shape}"
        elif space.contains(observation):
            return observation
        else:
            actual, expected = f"{observation!r:.60}", f"in {space}"
        raise PongError(
            f"this agent plays {self.env_spec.gymnasium_id}, whose observations are {expected}; "
            f"it was given {actual}"
        )
