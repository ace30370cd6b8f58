"""The simulator as the Gymnasium environment `KerasPong/Pong-v0`.

The paper's FirstFrame is `reset`, and its NextFrame is `step`.
"""

import math
from typing import Any

import cv2
import gymnasium
import numpy as np

from keras_pong.envs.settings import SimulatorSettings
from keras_pong.envs.simulator import rendering
from keras_pong.envs.simulator.rules import COURT_SIZE, MAX_BALL_POSITION
from keras_pong.envs.simulator.simulator import Simulator
from keras_pong.errors import PongError


class PongEnv(gymnasium.Env):
    """One court with 400 x 400 RGB frames. The actions are 0 stay, 1 up and 2 down."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self.settings = SimulatorSettings(**settings)
        self.observation_space = gymnasium.spaces.Box(0, 255, (COURT_SIZE, COURT_SIZE, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Serve. `options` may set the position (x, y) of the `ball`, and its `direction`."""
        super().reset(seed=seed)
        self.simulator = Simulator(1, self.settings, self.np_random)
        self.simulator.reset(np.array([True]))
        for name, pair in (options or {}).items():
            self._apply_option(name, pair)
        return self._get_observation(), self._get_info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        events = self.simulator.advance(self._check_action(action))
        terminated = bool(self.simulator.state.is_match_over()[0])
        truncated = bool(self.simulator.is_time_limit_reached()[0]) and not terminated
        info = {**self._get_info(), "hit": bool(events.hits[0]), "point": int(events.points[0])}
        return self._get_observation(), float(events.rewards[0]), terminated, truncated, info

    def set_opponent_action(self, action: int) -> None:
        """With `opponent="external"`, hold this action until the next call."""
        if self.settings.opponent != "external":
            raise PongError(
                'the opponent is scripted; make the environment with opponent="external"'
            )
        self.simulator.opponent_actions = self._check_action(action)

    def render(self) -> Any:
        """The whole court, even when the bot is cropped from the observations."""
        return self._render_rgb() if self.render_mode else None

    def _render_rgb(self) -> np.ndarray:
        return cv2.cvtColor(self.simulator.render_screen(0), cv2.COLOR_GRAY2RGB)

    def _get_observation(self) -> np.ndarray:
        screen = self._render_rgb()
        if self.settings.crop_bot:
            edge = math.ceil(COURT_SIZE * rendering.CROPPED_VISIBLE_FRACTION)
            screen[:, edge:] = rendering.get_colours(self.settings)[0]
        return screen

    def _get_info(self) -> dict[str, Any]:
        state = self.simulator.state
        return {"score": (int(state.agent_score[0]), int(state.opponent_score[0]))}

    def _check_action(self, action: int) -> np.ndarray:
        if not self.action_space.contains(action):
            raise PongError(f"an action is 0 (stay), 1 (up) or 2 (down), not {action!r}")
        return np.array([action], np.int64)

    def _apply_option(self, name: str, pair: Any) -> None:
        state, is_pair = self.simulator.state, np.shape(pair) == (2,)
        if name == "ball" and is_pair and all(0 <= value <= MAX_BALL_POSITION for value in pair):
            state.ball_x[0], state.ball_y[0] = pair
        elif name == "direction" and is_pair and all(value in (-1, 1) for value in pair):
            state.direction_x[0], state.direction_y[0] = pair
        else:
            raise PongError(
                f"cannot reset with {name}={pair!r}: 'ball' is (x, y) within "
                f"0..{MAX_BALL_POSITION}, and 'direction' is a pair of -1 or 1"
            )
