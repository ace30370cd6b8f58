"""`EnvSpec`: everything that the rest of the package knows about an environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium
import numpy as np

from keras_pong.config.metrics import Columns, Metric, Row, get_column, get_recent_mask
from keras_pong.config.settings import format_value
from keras_pong.envs.settings import EVALUATION_SETTINGS, EnvSettings
from keras_pong.envs.vector_env import Preprocessor, VectorEnv
from keras_pong.errors import PongError, SettingError

MIN_RELATIVE_IMPROVEMENT = 0.1
_UNIVERSAL_SETTINGS = ("env", "observation_type", "games")


class PublishedCurve(NamedTuple):
    label: str
    metric: str  # a key of `EnvSpec.metrics`
    x: np.ndarray  # in `EnvSpec.x_unit`
    y: np.ndarray


class Episodes(NamedTuple):
    """The totals of E finished episodes. Every array is (E,)."""

    scores: np.ndarray
    rewards: np.ndarray
    events: dict[str, np.ndarray]


class Assessment(NamedTuple):
    """Stuck means not learning, with actions that can no longer depend usefully on the state."""

    status: Literal["learning", "not learning", "stuck"]
    evidence: str


class EnvAdapter(NamedTuple):
    """How an agent's decisions drive one plain Gymnasium environment."""

    convert_action: Callable[[int], int]  # from an action index to the environment's action
    action_repeat: int = 1  # calls of `env.step` for each decision
    reset: Callable[[], None] = tuple  # type: ignore[assignment]  # called at each episode's start


class EnvSpec(ABC):
    """An environment under given settings. Subclasses override what differs from the generic case.

    Creating a spec builds no environment, so a stored run can be plotted without its environment.
    """

    applicable_settings: ClassVar[tuple[str, ...]] = ("clip_rewards",)
    event_names: ClassVar[tuple[str, ...]] = ()  # the rows of `StepResult.events`
    primary_metric: ClassVar[str] = "mean_score"  # the key of `summarize` that measures skill
    default_episode_count: ClassVar[int] = 100
    max_parallel_episodes: ClassVar[int] = 100
    max_screen_rows: ClassVar[float] = math.inf  # where it is known without building anything
    memory_per_env: ClassVar[float] = 1e5  # bytes
    x_unit: ClassVar[str] = "Steps (agent decisions, summed over environments)"
    default_curves: ClassVar[tuple[str, ...]] = ("score",)

    def __init__(self, settings: EnvSettings) -> None:
        self.settings = settings

    # Identity, observations and actions

    @property
    def gymnasium_id(self) -> str:
        return self.settings.env

    @property
    def title(self) -> str:
        return self.gymnasium_id

    @property
    def preset_keys(self) -> tuple[str, ...]:
        """The sections of a preset that apply, in increasing precedence."""
        return (self.settings.observation_type,)

    @property
    def default_settings(self) -> dict[str, Any]:
        """Values that take precedence over any preset's."""
        return {}

    @property
    @abstractmethod
    def observation_space(self) -> gymnasium.Space:
        """That of the plain Gymnasium environment."""

    @property
    def screen_shape(self) -> tuple[int, int]:
        """The rows and columns of an image observation."""
        rows, columns, *_ = self.observation_space.shape or ()
        return rows, columns

    @property
    def visible_fraction(self) -> float:
        """The fraction of a screen's columns, from the left, that the agent observes."""
        return 1.0

    @property
    @abstractmethod
    def env_actions(self) -> Sequence[int]:
        """The plain environment's action for each of the network's outputs."""

    @property
    def action_names(self) -> Sequence[str]:
        return [f"action {action}" for action in self.env_actions]

    @property
    def action_count(self) -> int:
        return len(self.env_actions)

    @property
    def snapshots_per_step(self) -> int:
        return 1

    @property
    @abstractmethod
    def snapshots_per_second(self) -> float:
        """The rate at which `StepResult.snapshots` play in real time."""

    # Construction

    def check_settings(self) -> None:
        """Raise `SettingError` for a setting that does not apply, or that conflicts."""
        for name, field in EnvSettings.model_fields.items():
            value = getattr(self.settings, name)
            if name not in (*_UNIVERSAL_SETTINGS, *self.applicable_settings) and (
                value != field.default
            ):
                template = "{field} does not apply to {env} {name}"
                raise SettingError(name, value, template, name=self.settings.env)

    def check_target(self, target: float) -> None:
        """Raise `SettingError` if `primary_metric` can never equal `target`."""
        return

    @property
    def has_episode_ends(self) -> bool:
        return True

    @property
    def has_terminal_states(self) -> bool:
        return True

    @abstractmethod
    def make_vector_env(
        self,
        preprocessor: Preprocessor,
        seed: np.random.SeedSequence,
        env_count: int,
        *,
        single_episode: bool = False,
        render: bool = False,
    ) -> VectorEnv:
        """With `single_episode`, results after an environment's first episode are undefined."""

    def pool_envs(self) -> AbstractContextManager[None]:
        """A context in which `make_vector_env` may reuse what closed environments had built.

        Results are the same as without it.
        """
        return nullcontext()

    @abstractmethod
    def make_env(self, **options: Any) -> gymnasium.Env:
        """The plain Gymnasium environment. `options` go to `gymnasium.make`."""

    def adapt_env(self, env: gymnasium.Env | None) -> EnvAdapter:
        """How to play `env`, or with None the default one. `PongError` names any mismatch."""
        if env is not None:
            self._check_observation_space(env)
            actions = self.env_actions
            expected = gymnasium.spaces.Discrete(len(actions), start=actions[0])
            if env.action_space != expected:
                raise self._make_mismatch_error("the action space", env.action_space, expected)
        return EnvAdapter(list(self.env_actions).__getitem__)

    def _check_observation_space(self, env: gymnasium.Env) -> None:
        if env.observation_space != self.observation_space:
            actual, expected = env.observation_space, self.observation_space
            raise self._make_mismatch_error("the observation space", actual, expected)

    def _make_mismatch_error(self, subject: str, actual: Any, expected: Any) -> PongError:
        return PongError(
            f"env has {subject} {actual}, and this agent was trained on {self.gymnasium_id} with "
            f"{expected}; agent.make_env() returns a matching environment"
        )

    # Training metrics

    @property
    def metrics(self) -> dict[str, Metric]:
        return {"score": Metric("Episode return")}

    @property
    def x_per_step(self) -> int:
        """Converts steps to `x_unit`."""
        return 1

    def compute_row(self, event_totals: Mapping[str, float], action_counts: np.ndarray) -> Row:
        """This environment's own cells of a row of metrics.csv."""
        return {}

    def compute_success_rate(self, event_totals: Mapping[str, float]) -> float | None:
        """The rate that `evaluate_from` is compared with, or None if there is no such rate."""
        return None

    def describe_row(self, row: Row) -> dict[str, str]:
        """Short texts for a progress line, by metric. An absent metric keeps its last text."""
        return {"score": f"return {row['score']:,.1f}"} if "score" in row else {}

    def assess_training(self, columns: Columns) -> Assessment | None:
        """What the last quarter of training shows, or None if there is too little data."""
        scores = get_column(columns, "score")
        is_recent = get_recent_mask(columns)[np.isfinite(scores)]
        scores = scores[np.isfinite(scores)]
        if is_recent.all() or not is_recent.any():
            return None
        recent, first = scores[is_recent].mean(), scores[0]
        evidence = f"its episode return is {recent:,.1f}, against {first:,.1f} at the start"
        has_improved = recent > first + MIN_RELATIVE_IMPROVEMENT * abs(first)
        return Assessment("learning" if has_improved else "not learning", evidence)

    def is_above_chance(self, episodes: Episodes, columns: Columns) -> bool:
        """Whether evaluation `episodes` beat untrained play, such as the start of `columns`."""
        if episodes.scores.mean() >= self.default_settings.get("target", math.inf):
            return True  # even if the run started from trained weights
        scores = get_column(columns, "score")
        first = scores[np.isfinite(scores)][:1]
        return bool((episodes.scores.mean() > first + MIN_RELATIVE_IMPROVEMENT * abs(first)).all())

    def get_significant_drop(self, best: float) -> float:
        """How far `primary_metric` must fall from `best` to be reported."""
        return 0.25 * abs(best)

    def get_published_curves(self) -> list[PublishedCurve]:
        """Other people's results under a comparable protocol."""
        return []

    # Evaluation

    def get_evaluation_overrides(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """`overrides`, plus any setting that makes an evaluation's episodes finite."""
        return dict(overrides)

    @property
    def start_count(self) -> int | None:
        """The number of starts, if episodes are deterministic and each is played at most once."""
        return None

    def is_target_unreachable(
        self, target: float, episode_count: int, episodes: Episodes, idle_steps: int
    ) -> bool:
        """Whether to abandon an evaluation, given its unfinished `episodes`.

        `idle_steps` is the longest current run of steps without a change of score.
        """
        return False

    def summarize(self, episodes: Episodes) -> dict[str, Any]:
        """The JSON values that describe an evaluation."""
        scores = episodes.scores
        summary = {"episodes": len(scores), "mean_score": float(scores.mean())}
        return summary | {"std_score": float(scores.std()), "scores": scores.tolist()}

    def describe_summary(self, summary: Mapping[str, Any]) -> str:
        return (
            f"Mean return {summary['mean_score']:,.1f} (standard deviation "
            f"{summary['std_score']:,.1f}, from {min(summary['scores']):,g} to "
            f"{max(summary['scores']):,g})"
        )

    def format_primary_metric(self, value: float) -> str:
        return f"mean return {value:,.1f}"

    # Protocol text

    def describe_env(self) -> str:
        """The environment, and the settings without which two scores cannot be compared."""
        return self.title

    def describe_episodes(self) -> str:
        """What an evaluation plays, as the text that follows the number of episodes."""
        return f"episodes of {self.describe_env()}"

    def describe_interaction(self) -> str:
        """What a program that drives an exported model must do itself, or ""."""
        return ""

    def describe_differences(self, trained: EnvSettings) -> str:
        """Each setting that differs from the `trained` ones, or "" if none does."""
        differences = [
            f"{name.replace('_', ' ')} {format_value(getattr(self.settings, name))} (trained with "
            f"{format_value(getattr(trained, name))})"
            for name in EVALUATION_SETTINGS
            # `describe_episodes` gives the time limit, which evaluation always sets itself.
            if name != "episode_frames" and getattr(self.settings, name) != getattr(trained, name)
        ]
        return ", ".join(differences)
