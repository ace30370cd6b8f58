"""N episodes of the paper's simulator, one frame at a time: rules, opponent and rendering."""

import numpy as np

from keras_pong.envs.pong import STAY
from keras_pong.envs.settings import SimulatorSettings
from keras_pong.envs.simulator import rendering
from keras_pong.envs.simulator.opponents import OPPONENT_POLICIES
from keras_pong.envs.simulator.rules import PADDLE_MOVES, FrameEvents, PongState


class Simulator:
    def __init__(self, count: int, settings: SimulatorSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.state = PongState(count, settings, rng)
        self.frame_counts = np.zeros(count, np.int64)
        self.actions = np.full(count, STAY)
        self.opponent_actions = np.full(count, STAY)  # read when the opponent is external
        self.obstacles = np.zeros((count, settings.obstacles, 4), np.int64)

    def reset(self, mask: np.ndarray) -> None:
        self.state.serve(mask)
        self.state.agent_score[mask] = self.state.opponent_score[mask] = 0
        self.frame_counts[mask], self.actions[mask] = 0, STAY
        shape = int(mask.sum()), self.settings.obstacles
        self.obstacles[mask] = rendering.sample_obstacles(shape, self.state.rng)

    def advance(self, actions: np.ndarray) -> FrameEvents:
        self.actions[:] = actions
        self.frame_counts += 1
        policy = OPPONENT_POLICIES.get(self.settings.opponent)
        opponent_moves = policy(self.state) if policy else PADDLE_MOVES[self.opponent_actions]
        return self.state.advance(PADDLE_MOVES[actions], opponent_moves)

    def is_time_limit_reached(self) -> np.ndarray:
        return self.frame_counts >= (self.settings.episode_frames or np.inf)

    def render_screen(self, index: int) -> np.ndarray:
        """The grayscale screen of environment `index`, (400, 400)."""
        boxes = np.concatenate([rendering.compute_boxes(self.state)[index], self.obstacles[index]])
        return rendering.render_screen(boxes, self._format_headers(index), self.settings)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """The whole state, under its keys in a checkpoint. Writing to an array sets the state."""
        state = self.state
        return {
            "frame": self.frame_counts,
            "actions": self.actions,
            "obstacles": self.obstacles,
            "ball_x": state.ball_x,
            "ball_y": state.ball_y,
            "direction_x": state.direction_x,
            "direction_y": state.direction_y,
            "speed_x": state.speed_x,
            "agent_y": state.agent_y,
            "opponent_y": state.opponent_y,
            "agent_score": state.agent_score,
            "opponent_score": state.opponent_score,
        }

    def _format_headers(self, index: int) -> list[str]:
        if not self.settings.headers:
            return []
        return [
            f"Score: {self.state.agent_score[index]} - {self.state.opponent_score[index]}",
            f"Step: {self.frame_counts[index]}",
            f"Action: {self.actions[index]}",
        ]
