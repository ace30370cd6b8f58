"""The `EnvSpec` of Atari Pong."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from keras_pong.config.metrics import Metric, Row
from keras_pong.envs import pong, published_curves
from keras_pong.envs.atari.spec import AtariSpec
from keras_pong.envs.spec import Episodes, PublishedCurve
from keras_pong.errors import SettingError

ENV_ACTIONS = (0, 2, 3, 1, 4, 5)  # in the order of `pong.ACTION_NAMES`
RANDOM_POINTS_SHARE = 0.027  # from the blog-random study
MAX_RALLY_FRAMES = 4_000  # about fifteen returns
_OBJECT_REDS = (92, 213, 236)  # the red channel of the two paddles and of the ball


class AtariPongSpec(AtariSpec, pong.PongSpec):
    applicable_settings = ("frame_skip", "sticky_actions", "random_frame_skip", "six_actions")
    event_names = ("points_won", "points_lost")
    default_curves = ("score", "points_share")
    court = pong.CourtGeometry(width=160, top=34, bottom=194, contact_x=139, inward_sign=-1)
    max_screen_rows = 210
    min_success_rate = 0.05
    success_description = (
        f"it wins {{rate:.1%}} of the points, and random play {RANDOM_POINTS_SHARE:.1%}"
    )
    action_names = pong.PongSpec.action_names  # `AtariSpec` comes first, and has ALE's names

    @property
    def gymnasium_id(self) -> str:
        return "ALE/Pong-v5"

    @property
    def title(self) -> str:
        return "Atari Pong"

    @property
    def preset_keys(self) -> tuple[str, ...]:
        return ("atari", "sticky atari") if self.settings.sticky_actions else ("atari",)

    @property
    def screen_shape(self) -> tuple[int, int]:
        return 210, 160

    @property
    def action_meanings(self) -> Sequence[str]:
        return "NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"

    @property
    def env_actions(self) -> Sequence[int]:
        return ENV_ACTIONS[: 6 if self.settings.six_actions else 3]

    def check_target(self, target: float) -> None:
        if abs(target) > pong.WINNING_SCORE:
            raise SettingError("target", target, "{field} on Atari Pong is a score, -21 to 21")

    @property
    def metrics(self) -> dict[str, Metric]:
        frames = self.frames_per_step
        compute_rate = partial(pong.compute_reward_rate, name="reward", frames_per_step=frames)
        return super().metrics | {"reward": Metric("Reward per 10,000 frames", compute_rate)}

    def describe_row(self, row: Row) -> dict[str, str]:
        texts = {"score": f"score {row['score']:+.1f}"} if "score" in row else {}
        if point_count := row["points_won"] + row["points_lost"]:
            texts["points_share"] = f"points won {row['points_won'] / point_count:.0%}"
        return texts

    def get_significant_drop(self, best: float) -> float:
        return 5

    def get_published_curves(self) -> list[PublishedCurve]:
        if self.settings.frame_skip != 4 or self.settings.random_frame_skip:
            return []  # the peers' steps are four frames each
        return published_curves.load_atari_pong_curves(self.settings.sticky_actions)

    def is_target_unreachable(
        self, target: float, episode_count: int, episodes: Episodes, idle_steps: int
    ) -> bool:
        # Without sticky actions the game is deterministic, and a long rally is probably a cycle.
        is_cycle = idle_steps * self.settings.frame_skip > MAX_RALLY_FRAMES
        max_points_lost = (pong.WINNING_SCORE - target) * episode_count
        is_lost = episodes.events["points_lost"].sum() > max_points_lost
        return bool(is_lost or (is_cycle and not self.settings.sticky_actions))

    def describe_summary(self, summary: Mapping[str, Any]) -> str:
        share = summary["points_won"] / max(summary["points_won"] + summary["points_lost"], 1)
        return (
            f"Mean score {summary['mean_score']:+.1f} (standard deviation "
            f"{summary['std_score']:.1f}, from {min(summary['scores']):+} to "
            f"{max(summary['scores']):+}); {share:.0%} of points won"
        )

    def format_primary_metric(self, value: float) -> str:
        return f"mean score {value:+.1f}"

    def _count_events(self, scores: np.ndarray) -> np.ndarray:
        return np.array([scores > 0, scores < 0])

    def _find_boxes(self, screens: np.ndarray) -> np.ndarray:
        return np.stack([find_boxes(screen) for screen in screens])


def find_boxes(screen: np.ndarray) -> np.ndarray:
    """The paddles and the ball in an RGB screen, (3, 4), located by their colours."""
    top, bottom = AtariPongSpec.court.top, AtariPongSpec.court.bottom
    red = np.ascontiguousarray(screen[top:bottom, :, 0])
    rectangles = [cv2.boundingRect((red == value).view(np.uint8)) for value in _OBJECT_REDS]
    return np.array(
        [(top + y, x, top + y + rows, x + columns) for x, y, columns, rows in rectangles]
    )
