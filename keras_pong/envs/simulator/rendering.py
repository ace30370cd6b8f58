"""Rendering the simulator: three rectangles, and optional headers and obstacles."""

import cv2
import numpy as np

from keras_pong.envs.settings import SimulatorSettings
from keras_pong.envs.simulator.rules import (
    AGENT_X,
    BALL_SIZE,
    COURT_SIZE,
    OPPONENT_X,
    PADDLE_HEIGHT,
    PADDLE_WIDTH,
    PongState,
)

CROPPED_VISIBLE_FRACTION = 5 / 6  # the paper keeps 50 of its 60 columns
OBSTACLE_SIZE = 20
_SIZES = np.array(
    [[PADDLE_HEIGHT, PADDLE_WIDTH], [PADDLE_HEIGHT, PADDLE_WIDTH], [BALL_SIZE, BALL_SIZE]]
)
_HEADER_CORNERS = ((60, 10), (60, 30), (60, 40))  # (x, y) of the score, step and action
_HEADER_HEIGHT = 14  # of a capital letter in 20-pixel text


def get_colours(settings: SimulatorSettings) -> tuple[int, int]:
    """The gray levels of the background and of the foreground."""
    return (0, 255) if settings.background == "black" else (255, 0)


def compute_boxes(state: PongState) -> np.ndarray:
    """The two paddles and the ball, (N, 3, 4), each as top, left, bottom, right."""
    corners = np.empty((len(state.ball_x), 3, 2), np.int64)
    corners[:, 0, 0], corners[:, 0, 1] = state.agent_y, AGENT_X
    corners[:, 1, 0], corners[:, 1, 1] = state.opponent_y, OPPONENT_X
    corners[:, 2, 0], corners[:, 2, 1] = state.ball_y, state.ball_x
    return np.minimum(
        np.maximum(np.concatenate([corners, corners + _SIZES], axis=2), 0), COURT_SIZE
    )


def subtract_overlaps(object_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (N, 5, 4) and signs (5,) that sum to the screen without counting a pixel twice."""
    paddles, ball = object_boxes[:, :2], object_boxes[:, 2:]
    start = np.maximum(paddles[..., :2], ball[..., :2])
    end = np.maximum(np.minimum(paddles[..., 2:], ball[..., 2:]), start)
    overlaps = np.concatenate([start, end], axis=2)
    return np.concatenate([object_boxes, overlaps], axis=1), np.array([1, 1, 1, -1, -1])


def sample_obstacles(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Square boxes at random positions between the paddles, (*shape, 4)."""
    corners = rng.integers((0, 60), (COURT_SIZE - OBSTACLE_SIZE, 300), (*shape, 2))
    return np.concatenate([corners, corners + OBSTACLE_SIZE], axis=2)


def render_screen(
    rectangles: np.ndarray, headers: list[str], settings: SimulatorSettings
) -> np.ndarray:
    """One full-size grayscale screen."""
    background, foreground = get_colours(settings)
    screen = np.full((COURT_SIZE, COURT_SIZE), background, np.uint8)
    for top, left, bottom, right in rectangles.tolist():
        screen[top:bottom, left:right] = foreground
    for text, (x, y) in zip(headers, _HEADER_CORNERS, strict=False):
        baseline = x, y + _HEADER_HEIGHT
        # Bold, because the paper's resizing would lose thin black strokes altogether.
        cv2.putText(screen, text, baseline, cv2.FONT_HERSHEY_SIMPLEX, 0.55, foreground, thickness=2)
    return screen
