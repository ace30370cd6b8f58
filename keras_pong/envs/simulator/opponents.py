"""The scripted opponents. Each returns its paddles' displacements in pixels, (N,)."""

import numpy as np

from keras_pong.envs.simulator.rules import BALL_SIZE, MAX_PADDLE_Y, PADDLE_HEIGHT, SPEED, PongState

REACTION_X = 240  # the fallible opponent waits for the ball to pass this line


def track_ball(paddle_y: np.ndarray, ball_y: np.ndarray) -> np.ndarray:
    """The paper's rule: step down if above the ball, then, from there, step up if below it."""
    offset = (ball_y + BALL_SIZE / 2) - (paddle_y + PADDLE_HEIGHT / 2)
    down = SPEED * (offset > 0)
    return down - SPEED * (offset - down < 0)


def move_perfectly(state: PongState) -> np.ndarray:
    """The paper's bot. It tracks the ball on every frame, and never misses."""
    return track_ball(state.opponent_y, state.ball_y)


def move_fallibly(state: PongState) -> np.ndarray:
    """Waits in the middle, and tracks the ball only when it is near and approaching."""
    is_reacting = (state.direction_x > 0) & (state.ball_x > REACTION_X)
    centring_moves = SPEED * np.sign(MAX_PADDLE_Y / 2 - state.opponent_y)
    return np.where(is_reacting, move_perfectly(state), centring_moves)


def move_mixed(state: PongState) -> np.ndarray:
    """Perfect and fallible in alternate environments, so that an agent can rely on neither."""
    moves = move_fallibly(state)
    moves[::2] = move_perfectly(state)[::2]
    return moves


OPPONENT_POLICIES = {"perfect": move_perfectly, "fallible": move_fallibly, "mixed": move_mixed}
