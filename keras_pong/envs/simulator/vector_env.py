"""The simulator as a vector environment: with frame skip, sticky actions and automatic resets."""

from typing import Any, Protocol

import cv2
import numpy as np

from keras_pong.envs.settings import EnvSettings
from keras_pong.envs.simulator import rendering
from keras_pong.envs.simulator.rules import FrameEvents
from keras_pong.envs.simulator.simulator import Simulator
from keras_pong.envs.vector_env import Preprocessor, Snapshot, StepResult

EVENT_NAMES = ("points_won", "points_lost", "hits", "paper_reward")


class BoxPreprocessor(Preprocessor, Protocol):
    def preprocess_boxes(
        self, boxes: np.ndarray, gray_levels: np.ndarray, background: int
    ) -> np.ndarray:
        """The frames of screens that are a background plus a few rectangles."""


class SimulatorVectorEnv:
    def __init__(
        self,
        settings: EnvSettings,
        preprocessor: BoxPreprocessor,
        seed: np.random.SeedSequence,
        env_count: int,
        render: bool = False,
    ) -> None:
        self.settings, self.preprocessor = settings, preprocessor
        self.env_count, self.render = env_count, render
        self.rng = np.random.default_rng(seed)
        self.simulator = Simulator(env_count, settings, self.rng)

    def reset(self) -> np.ndarray:
        self.simulator.reset(np.ones(self.env_count, bool))
        return self._compute_frames()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> StepResult:
        snapshots: list[Snapshot] = []
        frame_events = [self._play_frame(snapshots) for _ in range(self.settings.frame_skip)]
        totals = (np.add.reduce(column) for column in zip(*frame_events, strict=True))
        rewards, points, hits, paper_rewards = totals
        terminal = self.simulator.state.is_match_over()
        episode_end = terminal | self.simulator.is_time_limit_reached()
        if episode_end.any():
            self.simulator.reset(episode_end)
        events = np.array([points > 0, points < 0, hits, paper_rewards])
        frames = self._compute_frames()
        return StepResult(frames, rewards, terminal, episode_end, points, events, snapshots)

    def get_state(self) -> dict[str, Any]:
        return {**self.simulator.get_arrays(), "rng": self.rng.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> bool:
        self.rng.bit_generator.state = state["rng"]
        for key, array in self.simulator.get_arrays().items():
            array[:] = state[key]
        return True

    def close(self) -> None:
        """The simulator holds only arrays."""

    def _play_frame(self, snapshots: list[Snapshot]) -> FrameEvents:
        simulator, actions = self.simulator, self._actions
        if self.settings.sticky_actions:
            is_repeated = self.rng.random(len(actions)) < self.settings.sticky_actions
            actions = np.where(is_repeated, simulator.actions, actions)
        if not self.render:
            return simulator.advance(actions)
        screen = cv2.cvtColor(simulator.render_screen(0), cv2.COLOR_GRAY2RGB)
        boxes = rendering.compute_boxes(simulator.state)
        events = simulator.advance(actions)
        snapshots.append(Snapshot(screen, boxes, events.points))
        return events

    def _compute_frames(self) -> np.ndarray:
        """A court without headers or obstacles is never rendered at full size."""
        if self.settings.headers or self.settings.obstacles:
            screens = [self.simulator.render_screen(index) for index in range(self.env_count)]
            return self.preprocessor.preprocess(np.stack(screens))
        boxes, signs = rendering.subtract_overlaps(rendering.compute_boxes(self.simulator.state))
        background, foreground = rendering.get_colours(self.settings)
        gray_levels = signs * (foreground - background)
        return self.preprocessor.preprocess_boxes(boxes, gray_levels, background)
