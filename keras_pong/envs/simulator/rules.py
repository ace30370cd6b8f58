"""The rules of the paper's simulator, for N environments at once.

Positions are top-left corners in pixels, and y grows downward. The agent is on the left.
"""

from typing import NamedTuple

import numpy as np

from keras_pong.envs.pong import WINNING_SCORE
from keras_pong.envs.settings import SimulatorSettings

COURT_SIZE = 400
BALL_SIZE = 10
PADDLE_WIDTH, PADDLE_HEIGHT = 10, 60
AGENT_X, OPPONENT_X = 10, 380
SPEED = 5  # pixels per frame, of the paddles and of the ball on each axis
PADDLE_MOVES = np.array([0, -SPEED, SPEED])  # stay, up, down

MAX_BALL_POSITION = COURT_SIZE - BALL_SIZE
MAX_PADDLE_Y = COURT_SIZE - PADDLE_HEIGHT
# Noise must neither stall nor reverse the ball, nor carry it past a paddle's zone in one frame.
MIN_BALL_SPEED, MAX_BALL_SPEED = 1, 20


class FrameEvents(NamedTuple):
    """The result of one frame in N environments. Every array is (N,)."""

    rewards: np.ndarray
    points: np.ndarray  # +1 if the opponent missed, -1 if the agent did
    hits: np.ndarray  # the agent returned the ball
    paper_rewards: np.ndarray  # the rewards under the paper's rule, hit_reward="every-frame"


class PongState:
    """The state of N environments. Every array has one entry per environment."""

    def __init__(self, count: int, settings: SimulatorSettings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.ball_x, self.ball_y = np.zeros((2, count))
        self.direction_x, self.direction_y, self.speed_x = np.zeros((3, count))
        self.agent_y, self.opponent_y = np.zeros((2, count))
        self.agent_score, self.opponent_score = np.zeros((2, count), np.int64)

    def serve(self, mask: np.ndarray) -> None:
        """Centre the paddles, and send the ball along a diagonal from one of ten heights."""
        count = int(mask.sum())
        self.agent_y[mask] = self.opponent_y[mask] = MAX_PADDLE_Y / 2
        self.ball_x[mask] = MAX_BALL_POSITION / 2
        self.ball_y[mask] = self.rng.integers(10, size=count) * MAX_BALL_POSITION / 9
        self.direction_x[mask], self.direction_y[mask] = self.rng.choice([-1, 1], (2, count))
        self.speed_x[mask] = SPEED

    def advance(self, agent_moves: np.ndarray, opponent_moves: np.ndarray) -> FrameEvents:
        """Play one frame, given how many pixels each paddle moves."""
        self.agent_y = _clamp(self.agent_y + agent_moves, MAX_PADDLE_Y)
        self.opponent_y = _clamp(self.opponent_y + opponent_moves, MAX_PADDLE_Y)
        self.ball_x += self.direction_x * self.speed_x
        self.ball_y += self.direction_y * SPEED
        is_incoming, is_outgoing = self.direction_x < 0, self.direction_x > 0

        # These tests ignore the ball's direction, so a late hit is a hit for several frames.
        hit = (self.ball_x <= AGENT_X + PADDLE_WIDTH) & self._is_within_reach(self.agent_y)
        missed = (self.ball_x <= 0) & ~hit
        returned = (self.ball_x >= OPPONENT_X) & self._is_within_reach(self.opponent_y)
        scored = (self.ball_x >= MAX_BALL_POSITION) & ~returned
        self.direction_x[hit | missed] = 1
        self.direction_x[returned | scored] = -1
        self._add_noise(returned)
        self._bounce_off_walls(~(missed | scored))  # a point ends the frame before the walls

        # Points and hits count each approach once, by its first event.
        first_hit, won, lost = hit & is_incoming, scored & is_outgoing, missed & is_incoming
        self.agent_score += won
        self.opponent_score += lost
        is_hit_rewarded = {"none": False, "once": first_hit, "every-frame": hit}[
            self.settings.hit_reward
        ]
        if self.settings.match and (won | lost).any():
            self.serve(won | lost)
        rewards = np.subtract(scored | is_hit_rewarded, missed, dtype=np.float32)
        paper_rewards = np.subtract(scored | hit, missed, dtype=np.float32)
        points = np.subtract(won, lost, dtype=np.int64)
        return FrameEvents(rewards, points, first_hit, paper_rewards)

    def is_match_over(self) -> np.ndarray:
        max_scores = np.maximum(self.agent_score, self.opponent_score)
        return (max_scores >= WINNING_SCORE) & self.settings.match

    def _is_within_reach(self, paddle_y: np.ndarray) -> np.ndarray:
        return (paddle_y - BALL_SIZE <= self.ball_y) & (
            self.ball_y <= paddle_y + PADDLE_HEIGHT + BALL_SIZE
        )

    def _bounce_off_walls(self, mask: np.ndarray) -> None:
        top, bottom = mask & (self.ball_y <= 0), mask & (self.ball_y >= MAX_BALL_POSITION)
        self.ball_y[top], self.direction_y[top] = 0, 1
        self.ball_y[bottom], self.direction_y[bottom] = MAX_BALL_POSITION, -1

    def _add_noise(self, mask: np.ndarray) -> None:
        noise = self.settings.direction_noise, self.settings.speed_noise
        if not (any(noise) and mask.any()):
            return
        direction_change, speed_change = (self.rng.uniform(-x, x, int(mask.sum())) for x in noise)
        speed = np.clip(self.speed_x[mask] + speed_change, MIN_BALL_SPEED, MAX_BALL_SPEED)
        self.speed_x[mask] = speed
        self.direction_x[mask] = np.clip(
            -1 + direction_change, -MAX_BALL_SPEED / speed, -MIN_BALL_SPEED / speed
        )


def _clamp(values: np.ndarray, limit: int) -> np.ndarray:
    return np.minimum(np.maximum(values, 0), limit)  # a third of np.clip's cost on small arrays
