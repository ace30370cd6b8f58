"""An Atari game as a vector environment."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_pong.envs.settings import EnvSettings
from keras_pong.envs.vector_env import Preprocessor, Snapshot, StepResult


class AtariGame(NamedTuple):
    """What differs between games."""

    env_actions: Sequence[int]
    fire_action: int | None  # pressed at the start of each life
    count_events: Callable[[np.ndarray], np.ndarray]  # from scores (N,) to (K, N)
    find_boxes: Callable[[np.ndarray], np.ndarray | None]  # in N RGB screens


class AtariVectorEnv:
    """`groups` are equal-sized groups of emulators, which run between the two calls of a step.

    With `single_episode`, each group is one emulator, which stops when its episode ends.
    With `distinct_starts`, no two of those begin with the same number of no-ops.
    """

    def __init__(
        self,
        groups: Sequence[Any],
        game: AtariGame,
        settings: EnvSettings,
        preprocessor: Preprocessor,
        env_count: int,
        *,
        single_episode: bool,
        distinct_starts: bool,
        render: bool,
    ) -> None:
        self.groups, self.game, self.settings = groups, game, settings
        self.preprocessor, self.env_count, self.render = preprocessor, env_count, render
        self.single_episode, self.distinct_starts = single_episode, distinct_starts
        self._env_actions = np.array(game.env_actions)
        size = env_count // len(groups)
        self._slices = [slice(start, start + size) for start in range(0, env_count, size)]
        self._is_at_start = False

    def _start_episodes(self) -> None:
        self._active_groups = list(zip(self.groups, self._slices, strict=True))
        used_starts: set[int] = set()
        screens, lives = [], []
        for group in self.groups:
            group_screens, info = group.reset()
            if self.distinct_starts:  # rejection sampling: ale-py draws the no-ops itself
                while info["episode_frame_number"].item() in used_starts:
                    group_screens, info = group.reset()
                used_starts.add(info["episode_frame_number"].item())
            screens.append(group_screens[:, 0])
            lives.append(info["lives"])
        self._screens, self._lives = np.concatenate(screens), np.concatenate(lives)
        self._is_new_life = np.ones(self.env_count, bool)
        self._frames = self.preprocessor.preprocess(self._screens)

    def reset(self) -> np.ndarray:
        if not self._is_at_start:  # on resume, the episodes of the first reset are still unplayed
            self._start_episodes()
            self._is_at_start = True
        return self._frames

    def step_async(self, actions: np.ndarray) -> None:
        self._is_at_start = False
        env_actions = self._env_actions[actions]
        if self.game.fire_action is not None:
            env_actions[self._is_new_life] = self.game.fire_action
        for group, indices in self._active_groups:
            group.send(env_actions[indices])

    def step_wait(self) -> StepResult:
        count = self.env_count
        scores = np.zeros(count, np.float32)  # ale-py's are integers, which would truncate returns
        terminal, episode_end = np.zeros((2, count), bool)
        frames, lives = self._frames.copy(), self._lives.copy()
        snapshots, screens, is_active = [], [], np.zeros(count, bool)
        if self.render:
            boxes = self.game.find_boxes(self._screens)
            snapshots.append(Snapshot(self._screens[0].copy(), boxes, scores))
        for group, indices in self._active_groups:
            group_screens, scores[indices], terminal[indices], truncated, info = group.recv()
            episode_end[indices], lives[indices] = terminal[indices] | truncated, info["lives"]
            screens.extend(group_screens[:, 0])
            is_active[indices] = True
        if screens:  # one call for all groups, because its overhead exceeds a screen's cost
            frames[is_active] = self.preprocessor.preprocess(screens)
            if self.render:
                self._screens[is_active] = screens
        if self.single_episode:
            self._active_groups = [(g, i) for g, i in self._active_groups if not episode_end[i][0]]
        if self.settings.terminal_on_life_loss or self.game.fire_action is not None:
            is_life_lost = (lives < self._lives) & ~episode_end
            self._is_new_life = is_life_lost | episode_end
            terminal |= is_life_lost & self.settings.terminal_on_life_loss
        self._frames, self._lives = frames, lives
        rewards = np.sign(scores) if self.settings.clip_rewards else scores
        events = self.game.count_events(scores)
        return StepResult(frames, rewards, terminal, episode_end, scores, events, snapshots)

    def get_state(self) -> dict[str, Any]:
        return {}  # ale-py cannot serialize a group of emulators

    def set_state(self, state: dict[str, Any]) -> bool:
        return False

    def close(self) -> None:
        for group in self.groups:
            group.close()
