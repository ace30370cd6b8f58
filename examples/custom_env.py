"""An environment of your own: Catch, in which a paddle must get under a falling ball.

    python train_dqn.py --env examples/custom_env.py:Catch-v0 --out runs/catch
    keras-pong evaluate runs/catch --env examples/custom_env.py:Catch-v0
    keras-pong record runs/catch --env examples/custom_env.py:Catch-v0

Any Gymnasium environment with `Discrete` actions works. The environment knows nothing of
keras-pong: it only has to be registered before a run uses its id.
"""

from typing import Any

import gymnasium
import numpy as np

SIZE = 10  # cells on each side
BALL_COUNT = 10  # per episode
CELL_PIXELS = 24


class CatchEnv(gymnasium.Env):
    """The actions are stay, left and right. A catch pays +1, and a miss -1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Discrete(3)
        # The ball's row and column, the paddle's column, and the balls left. Finite bounds let
        # keras-pong scale each to [-1, 1]. For images, use uint8 of shape (rows, columns, 3).
        high = np.array([SIZE - 1, SIZE - 1, SIZE - 1, BALL_COUNT], np.float32)
        self.observation_space = gymnasium.spaces.Box(np.zeros_like(high), high)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)  # seeds self.np_random
        self.paddle_column, self.balls_left = SIZE // 2, BALL_COUNT
        self._drop_ball()
        return self._get_observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.paddle_column = min(max(self.paddle_column + (0, -1, 1)[action], 0), SIZE - 1)
        self.ball_row += 1
        reward = 0.0
        if self.ball_row == SIZE - 1:
            reward = 1.0 if self.ball_column == self.paddle_column else -1.0
            self.balls_left -= 1
            self._drop_ball()
        # `terminated` means that no reward can follow. A time limit would set `truncated` instead.
        terminated, truncated = self.balls_left == 0, False
        return self._get_observation(), reward, terminated, truncated, {}

    def render(self) -> Any:
        """Only `keras-pong record` needs this."""
        cells = np.zeros((SIZE, SIZE, 3), np.uint8)
        cells[self.ball_row, self.ball_column] = 255, 255, 255
        cells[-1, self.paddle_column] = 230, 159, 0
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def _drop_ball(self) -> None:
        # Drawing only from self.np_random makes a resumed run identical to an uninterrupted one.
        self.ball_row, self.ball_column = 0, int(self.np_random.integers(SIZE))

    def _get_observation(self) -> np.ndarray:
        state = self.ball_row, self.ball_column, self.paddle_column, self.balls_left
        return np.array(state, np.float32)


# Training stops when an evaluation is a little above `reward_threshold`.
if "Catch-v0" not in gymnasium.registry:
    gymnasium.register("Catch-v0", CatchEnv, reward_threshold=9.5)  # type: ignore[arg-type]

if __name__ == "__main__":
    import keras_pong

    result = keras_pong.train(keras_pong.DQNConfig(env="Catch-v0"))
    print(result.evaluation)
