"""The `EnvSpec` of the paper's simulator."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import gymnasium
import numpy as np

from keras_pong.config.metrics import Metric, Row
from keras_pong.envs import pong, published_curves
from keras_pong.envs.settings import EnvSettings, SimulatorSettings
from keras_pong.envs.simulator import rendering, rules
from keras_pong.envs.simulator.gymnasium_env import PongEnv
from keras_pong.envs.simulator.vector_env import EVENT_NAMES, BoxPreprocessor, SimulatorVectorEnv
from keras_pong.envs.spec import EnvAdapter, Episodes, PublishedCurve
from keras_pong.envs.vector_env import Preprocessor, VectorEnv
from keras_pong.errors import SettingError

SERVE_COUNT = 40  # ten heights and four diagonals
SERVE_FRAMES = 1_000  # about seven approaches of the ball
MATCH_FRAMES = 108_000  # half an hour of play


class SimulatorSpec(pong.PongSpec):
    applicable_settings = (*SimulatorSettings.model_fields, "frame_skip", "sticky_actions")
    event_names = EVENT_NAMES
    primary_metric = "hit_rate"
    max_parallel_episodes = 256
    x_unit = "Frames"
    default_curves = ("paper_reward", "hit_rate")
    court = pong.CourtGeometry(
        width=rules.COURT_SIZE,
        top=0,
        bottom=rules.COURT_SIZE,
        contact_x=rules.AGENT_X + rules.PADDLE_WIDTH + rules.BALL_SIZE // 2,
        inward_sign=1,
    )
    max_screen_rows = rules.COURT_SIZE
    min_success_rate = 1 / 3
    success_description = "it returns {rate:.0%} of the balls, and an untrained agent about 25%"

    @property
    def gymnasium_id(self) -> str:
        return "KerasPong/Pong-v0"

    @property
    def title(self) -> str:
        return "The paper's simulator"

    @property
    def preset_keys(self) -> tuple[str, ...]:
        return ("sim",)

    @property
    def observation_space(self) -> gymnasium.Space:
        return gymnasium.spaces.Box(0, 255, (rules.COURT_SIZE, rules.COURT_SIZE, 3), np.uint8)

    @property
    def screen_shape(self) -> tuple[int, int]:
        return rules.COURT_SIZE, rules.COURT_SIZE

    @property
    def visible_fraction(self) -> float:
        return rendering.CROPPED_VISIBLE_FRACTION if self.settings.crop_bot else 1.0

    @property
    def env_actions(self) -> Sequence[int]:
        return pong.STAY, pong.UP, pong.DOWN

    @property
    def frames_per_step(self) -> int:
        return self.settings.frame_skip

    @property
    def snapshots_per_step(self) -> int:
        return self.settings.frame_skip

    @property
    def snapshots_per_second(self) -> float:
        return pong.FRAMES_PER_SECOND

    def check_settings(self) -> None:
        super().check_settings()
        settings = self.settings
        if settings.opponent == "external":
            template = "{field} {value} needs code to drive it; choose a scripted opponent"
            raise SettingError("opponent", settings.opponent, template)
        if 0 < settings.episode_frames <= settings.frame_skip:
            template = "{field} must be more than {frame_skip}"
            raise SettingError("episode_frames", settings.episode_frames, template)

    def check_target(self, target: float) -> None:
        if not 0 <= target <= 1:
            raise SettingError("target", target, "{field} on the simulator is a hit rate, 0 to 1")

    @property
    def has_episode_ends(self) -> bool:
        return self.settings.match or self.settings.episode_frames > 0

    @property
    def has_terminal_states(self) -> bool:
        return self.settings.match

    def make_vector_env(
        self,
        preprocessor: Preprocessor,
        seed: np.random.SeedSequence,
        env_count: int,
        *,
        single_episode: bool = False,
        render: bool = False,
    ) -> VectorEnv:
        box_preprocessor = cast(BoxPreprocessor, preprocessor)
        return SimulatorVectorEnv(self.settings, box_preprocessor, seed, env_count, render)

    def make_env(self, **options: Any) -> gymnasium.Env:
        settings = dict(SimulatorSettings.from_mapping(dict(self.settings)))
        env = gymnasium.make(self.gymnasium_id, **settings | options)
        if self.settings.sticky_actions:
            env = gymnasium.wrappers.StickyAction(env, self.settings.sticky_actions)
        return env

    def adapt_env(self, env: gymnasium.Env | None) -> EnvAdapter:
        """The plain environment advances one frame per call, so the agent repeats its action."""
        adapter = super().adapt_env(env)
        if env is not None and not isinstance(env.unwrapped, PongEnv):
            raise self._make_mismatch_error("the class", type(env.unwrapped).__name__, "PongEnv")
        return adapter._replace(action_repeat=self.settings.frame_skip)

    @property
    def metrics(self) -> dict[str, Metric]:
        compute_rate = partial(pong.compute_reward_rate, frames_per_step=self.frames_per_step)
        # Only "once" is a reward rule that the paper does not have.
        paper_column = "paper_reward" if self.settings.hit_reward == "once" else "reward"
        return super().metrics | {
            "hit_rate": Metric("Share of balls returned", is_fraction=True),
            "reward": Metric("Reward per 10,000 frames", partial(compute_rate, name="reward")),
            "paper_reward": Metric(
                "Reward per 10,000 frames, by the paper's rule",
                partial(compute_rate, name=paper_column),
            ),
        }

    @property
    def x_per_step(self) -> int:
        return self.settings.frame_skip

    def compute_row(self, event_totals: Mapping[str, float], action_counts: np.ndarray) -> Row:
        row = super().compute_row(event_totals, action_counts)
        row["paper_reward"] = event_totals["paper_reward"]
        if ball_count := event_totals["hits"] + event_totals["points_lost"]:
            row |= {"hits": event_totals["hits"], "hit_rate": event_totals["hits"] / ball_count}
        return row

    def describe_row(self, row: Row) -> dict[str, str]:
        return {"hit_rate": f"hit rate {row['hit_rate']:.1%}"} if "hit_rate" in row else {}

    def get_significant_drop(self, best: float) -> float:
        return 0.1

    def get_published_curves(self) -> list[PublishedCurve]:
        settings = self.settings
        if settings.hit_reward == "none":
            variant = "no_hit_reward"
        elif settings.headers:
            variant = f"{settings.background}_headers"
        elif settings.crop_bot and settings.background == "black":
            variant = "black_bot_cropped"
        else:
            variant = settings.background
        return [published_curves.load_paper_curve(variant, "paper_reward")]

    def get_evaluation_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(self.settings) | {"episode_frames": 0} | dict(overrides)
        requested = EnvSettings.from_mapping(values)
        time_limit = MATCH_FRAMES if requested.match else SERVE_FRAMES
        return {**overrides, "episode_frames": requested.episode_frames or time_limit}

    def summarize(self, episodes: Episodes) -> dict[str, Any]:
        hits = episodes.events["hits"]
        ball_counts = hits + episodes.events["points_lost"]
        summary = super().summarize(episodes) | {"hit_rate": None, "std_hit_rate": None}
        del summary["scores"]
        if ball_counts.any():
            rates = hits[ball_counts > 0] / ball_counts[ball_counts > 0]
            summary["hit_rate"] = float(hits.sum() / ball_counts.sum())
            summary["std_hit_rate"] = float(rates.std())
        return summary | {"hits": int(hits.sum()), "mean_reward": float(episodes.rewards.mean())}

    def describe_summary(self, summary: Mapping[str, Any]) -> str:
        if summary["hit_rate"] is None:
            frames = self.settings.episode_frames
            return f"No hit rate: no ball reached the agent within the {frames:,} episode frames"
        return (
            f"Hit rate {summary['hit_rate']:.2%} ({summary['hits']:,} hits, "
            f"{summary['points_lost']:,} misses; "
            f"standard deviation over episodes {summary['std_hit_rate']:.2%})"
        )

    def format_primary_metric(self, value: float) -> str:
        return f"hit rate {value:.1%}"

    def describe_interaction(self) -> str:
        if (count := self.settings.frame_skip) == 1:
            return ""
        return f"Repeat each action for {count} frames, and keep only the observation after them."

    def describe_episodes(self) -> str:
        settings = self.settings
        serves = f"random serves (of {SERVE_COUNT}, which training also uses), each played for"
        parts = [
            f"{'matches to 21 of at most' if settings.match else serves} "
            f"{settings.episode_frames:,} frames",
            f"{settings.opponent} scripted opponent",
        ]
        for name in "direction_noise", "speed_noise", "obstacles", "sticky_actions":
            if value := getattr(settings, name):
                parts.append(f"{name.replace('_', ' ')} {value:g}")
        parts += ["white background"] * (settings.background == "white")
        return ", ".join(parts + ["headers"] * settings.headers)
