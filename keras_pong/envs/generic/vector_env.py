"""Plain Gymnasium environments as a vector environment, which can be saved without pickle."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from keras_pong.envs.settings import EnvSettings
from keras_pong.envs.vector_env import Preprocessor, Snapshot, StepResult
from keras_pong.errors import PongError

# Limits an evaluation episode that has no time limit, and the episodes that a checkpoint restores.
MAX_EPISODE_STEPS = 27_000


class _Episode:
    """One environment's current episode. Its seed and actions are enough to repeat it."""

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        self.env, self.seed = env, seed
        self.actions: list[int] = []
        self.observation, _ = env.reset(seed=seed)
        self.is_truncated = False

    def step(self, action: int) -> tuple[float, bool]:
        """The reward, and whether the episode terminated."""
        if len(self.actions) <= MAX_EPISODE_STEPS:
            self.actions.append(action)
        self.observation, reward, terminated, self.is_truncated, _ = self.env.step(action)
        return float(reward), terminated


class GenericVectorEnv:
    """A truncated episode lasts one extra step, whose action is ignored and whose reward is 0.

    That step's frame is the episode's final observation. The replay buffer stores the frame and
    never trains on the step, so the last real transition bootstraps from the true next state.
    """

    def __init__(
        self,
        envs: Sequence[gymnasium.Env],
        settings: EnvSettings,
        preprocessor: Preprocessor,
        seed: np.random.SeedSequence,
        single_episode: bool = False,
        render: bool = False,
    ) -> None:
        self.envs, self.settings, self.preprocessor = envs, settings, preprocessor
        self.single_episode, self.render = single_episode, render
        self.rng = np.random.default_rng(seed)
        self._first_action = int(envs[0].action_space.start)  # type: ignore[attr-defined]

    def reset(self) -> np.ndarray:
        self._episodes = [self._start_episode(env) for env in self.envs]
        self._active_indices = list(range(len(self.envs)))
        return self._compute_frames()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = (actions + self._first_action).tolist()

    def step_wait(self) -> StepResult:
        count = len(self.envs)
        scores, (terminal, episode_end) = np.zeros(count), np.zeros((2, count), bool)
        snapshots = [Snapshot(self._render_screen(), None, scores)] if self.render else []
        for index in self._active_indices:
            episode = self._episodes[index]
            is_over = episode.is_truncated
            if not is_over:
                scores[index], is_over = episode.step(self._actions[index])
                terminal[index] = is_over
            if is_over:
                episode_end[index] = True
                self._episodes[index] = self._start_episode(episode.env)
        if self.single_episode and episode_end.any():
            self._active_indices = [i for i in self._active_indices if not episode_end[i]]
        if not np.isfinite(scores).all():
            raise PongError(f"{self.settings.env} returned a reward that is not finite")
        rewards = (np.sign(scores) if self.settings.clip_rewards else scores).astype(np.float32)
        frames, events = self._compute_frames(), np.zeros((0, count))
        return StepResult(frames, rewards, terminal, episode_end, scores, events, snapshots)

    def get_state(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "seeds": [episode.seed for episode in self._episodes],
            "actions": [episode.actions for episode in self._episodes],
            "frames": self._compute_frames(),
        }

    def set_state(self, state: dict[str, Any]) -> bool:
        """Replays each episode, which works if its seed makes the environment deterministic."""
        self.rng.bit_generator.state = state["rng"]
        self._episodes = [_Episode(*pair) for pair in zip(self.envs, state["seeds"], strict=True)]
        for episode, actions in zip(self._episodes, state["actions"], strict=True):
            if len(actions) > MAX_EPISODE_STEPS:
                return False
            for action in actions:
                if episode.is_truncated or episode.step(action)[1]:
                    return False
        return np.array_equal(self._compute_frames(), state["frames"])

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _start_episode(self, env: gymnasium.Env) -> _Episode:
        return _Episode(env, int(self.rng.integers(2**31)))

    def _compute_frames(self) -> np.ndarray:
        observations: Any = [episode.observation for episode in self._episodes]
        return self.preprocessor.preprocess(observations)

    def _render_screen(self) -> np.ndarray:
        try:
            return np.array(self.envs[0].render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise PongError(f"{self.settings.env} cannot be drawn: {error}") from None
