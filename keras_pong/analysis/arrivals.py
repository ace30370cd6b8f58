"""Pong only: the balls that reach the agent, found from their positions on the screen."""

from typing import NamedTuple

import numpy as np

from keras_pong.envs.pong import CourtGeometry


class Arrival(NamedTuple):
    """One approach of the ball to the agent's paddle."""

    snapshot_index: int  # at which the ball is nearest to the paddle
    path: np.ndarray  # (snapshots, 2): x and y during the approach
    is_miss: bool


def compute_centres(boxes: np.ndarray) -> np.ndarray:
    """Boxes (..., 4) to centres (..., 2), as x and y. NaN for an object that is not visible."""
    top, left, bottom, right = np.moveaxis(boxes, -1, 0)
    centres = np.stack([left + right, top + bottom], axis=-1) / 2
    return np.where((right > left)[..., None], centres, np.nan)


def find_arrivals(
    ball_positions: np.ndarray, points: np.ndarray, episode_starts: np.ndarray, court: CourtGeometry
) -> list[Arrival]:
    """The arrivals in T snapshots of one environment. `RolloutData` describes the arrays.

    An approach ends in a miss if a point is lost, and in a hit if the ball reverses.
    """
    distances = court.compute_distance(ball_positions[:, 0])
    is_new_rally = (points != 0) | episode_starts
    arrivals: list[Arrival] = []
    approach: list[int] = []
    for index, change in enumerate(np.diff(distances, prepend=np.nan).tolist()):
        if is_new_rally[index] or change > 0:
            if approach and (points[index] < 0 or not is_new_rally[index]):
                nearest = approach[np.abs(distances[approach]).argmin()]
                path = ball_positions[approach[0] : nearest + 1]
                arrivals.append(Arrival(nearest, path, bool(points[index] < 0)))
            approach = []
        elif change < 0:
            approach.append(index)
    return arrivals
