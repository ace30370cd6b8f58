"""What the simulator and Atari Pong share: actions, points, and the geometry of a court."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from keras_pong.config.metrics import Columns, Metric, Row, get_column, get_recent_mask
from keras_pong.envs.spec import Assessment, EnvSpec, Episodes

STAY, UP, DOWN = 0, 1, 2
ACTION_NAMES = ("stay", "up", "down", "fire", "up + fire", "down + fire")
WINNING_SCORE = 21
FRAMES_PER_SECOND = 60
# The order of `Snapshot.boxes`. A box is top, left, bottom, right, and is empty when not visible.
OWN_PADDLE, OTHER_PADDLE, BALL = range(3)
# A paddle that is sent up, or down, less often than this cannot follow the ball.
MIN_DIRECTION_SHARE = 0.1
MIN_BALL_COUNT = 100  # for an assessment of training


class CourtGeometry(NamedTuple):
    """In screen pixels."""

    width: int
    top: int
    bottom: int
    contact_x: int  # the ball's centre when it touches the agent's paddle
    inward_sign: int  # of a displacement from that paddle into the court

    def compute_distance(self, x: np.ndarray) -> np.ndarray:
        """From the agent's paddle; negative behind it."""
        return (x - self.contact_x) * self.inward_sign


class PongSpec(EnvSpec):
    """The score of an episode is the points won minus the points lost."""

    court: ClassVar[CourtGeometry]
    # A success rate (see `compute_success_rate`) below this is within the range of untrained play.
    min_success_rate: ClassVar[float]
    success_description: ClassVar[str]

    @property
    def action_names(self) -> Sequence[str]:
        return ACTION_NAMES[: self.action_count]

    @property
    def metrics(self) -> dict[str, Metric]:
        return {
            "score": Metric("Score per game"),
            "points_share": Metric("Share of points won", compute_points_share, is_fraction=True),
            "up_share": Metric("Share of actions that move up", is_fraction=True),
            "down_share": Metric("Share of actions that move down", is_fraction=True),
        }

    def compute_row(self, event_totals: Mapping[str, float], action_counts: np.ndarray) -> Row:
        shares = action_counts.reshape(-1, 3).sum(axis=0) / max(action_counts.sum(), 1)
        points = {name: event_totals[name] for name in ("points_won", "points_lost")}
        return points | {"up_share": float(shares[UP]), "down_share": float(shares[DOWN])}

    def compute_success_rate(self, event_totals: Mapping[str, float]) -> float:
        """Points won and balls returned, as a fraction of those and the points lost."""
        success_count = event_totals["points_won"] + event_totals.get("hits", 0)
        return success_count / max(success_count + event_totals["points_lost"], 1)

    def assess_training(self, columns: Columns) -> Assessment | None:
        """Stuck is defined by results and actions. Policies that learn have low entropy too."""
        is_recent = get_recent_mask(columns)
        totals = {n: float(np.nansum(get_column(columns, n)[is_recent])) for n in self.event_names}
        if totals["points_won"] + totals.get("hits", 0) + totals["points_lost"] < MIN_BALL_COUNT:
            return None
        rate = self.compute_success_rate(totals)
        evidence = self.success_description.format(rate=rate)
        if rate >= self.min_success_rate:
            return Assessment("learning", evidence)
        if not compute_minority_direction_share(columns) < MIN_DIRECTION_SHARE:  # also if NaN
            return Assessment("not learning", evidence)
        up, down = (get_column(columns, name)[is_recent] for name in ("up_share", "down_share"))
        actions = f"{up.mean():.0%} of its actions move up and {down.mean():.0%} move down"
        return Assessment("stuck", f"{evidence}; {actions}")

    def is_above_chance(self, episodes: Episodes, columns: Columns) -> bool:
        totals = {name: float(counts.sum()) for name, counts in episodes.events.items()}
        return self.compute_success_rate(totals) >= self.min_success_rate

    def summarize(self, episodes: Episodes) -> dict[str, Any]:
        points = {name: int(episodes.events[name].sum()) for name in ("points_won", "points_lost")}
        return (
            super().summarize(episodes) | {"scores": episodes.scores.astype(int).tolist()} | points
        )

    def describe_env(self) -> str:
        return f"{self.title}, sticky actions {self.settings.sticky_actions:g}"

    @property
    @abstractmethod
    def frames_per_step(self) -> int:
        """The mean number of frames in one step."""


def compute_minority_direction_share(columns: Columns) -> float:
    """The recent mean share of actions in the rarer of up and down. NaN if they were not logged."""
    shares = np.minimum(get_column(columns, "up_share"), get_column(columns, "down_share"))
    return float(shares[get_recent_mask(columns)].mean())


def compute_points_share(columns: Columns) -> np.ndarray:
    won = get_column(columns, "points_won")
    point_counts = won + get_column(columns, "points_lost")
    return won / np.where(point_counts, point_counts, np.nan)


def compute_reward_rate(columns: Columns, name: str, frames_per_step: int) -> np.ndarray:
    """The column `name` per 10,000 frames, which is the paper's unit."""
    frame_counts = np.diff(columns["step"], prepend=0) * frames_per_step
    return get_column(columns, name) / frame_counts * 10_000
