"""A study file's `measure` and `curves`, validated against what each arm can provide."""

from typing import Any

from keras_pong.config.settings import Settings
from keras_pong.envs.settings import EVALUATION_SETTINGS, EnvSettings
from keras_pong.errors import PongError
from keras_pong.inference.evaluation import EvaluationSettings
from keras_pong.learners.registry import LEARNER_SPECS
from keras_pong.plotting.curves import get_metrics
from keras_pong.storage.metrics_file import check_column_name
from keras_pong.studies.quantities import QUANTITIES, get_quantity
from keras_pong.studies.study import Arm, Measure
from keras_pong.studies.tables import Table, check_known

MIN_REWARD_FRAMES = 1_000
_COMMON_COLUMNS = ("evaluation", "episodes", "updates")
_LEARNER_METRICS = {name for spec in LEARNER_SPECS.values() for name in spec.metrics}


class _MeasureKeys(Settings):
    """The keys of a measure that are not settings of an evaluation."""

    of: str | None = None
    source: float | None = None


def build_measure(name: str, table: Table, quick_episodes: Any, arms: dict[str, Arm]) -> Measure:
    for key in table:
        check_known("key", key, ("of", "source", "episodes", *EVALUATION_SETTINGS))
    keys = _MeasureKeys.from_mapping(table)
    quantity = keys.of or name
    _check_quantity(quantity, arms)
    probe = get_quantity(quantity).probe
    game = {setting: table[setting] for setting in EVALUATION_SETTINGS if setting in table}
    has_episodes = probe in ("evaluation", "rewards")
    if (game and probe == "log") or ("episodes" in table and not has_episodes):
        raise PongError(f"{quantity} is not measured on such episodes; see docs/studies.md")
    episodes = (quick_episodes or table.get("episodes")) if has_episodes else None
    for arm in arms.values():
        if game and arm.config is not None:
            arm.config.for_evaluation(**game)
    parsed = EnvSettings(**game)
    game = {setting: getattr(parsed, setting) for setting in game}  # 1 and 1.0 get one key
    if probe == "rewards" and 0 < game.get("episode_frames", 0) < MIN_REWARD_FRAMES:
        raise PongError(f"{quantity} needs episode_frames of at least {MIN_REWARD_FRAMES:,}")
    return Measure(quantity, EvaluationSettings(episodes=episodes).episodes, game, keys.source)


def check_metric(
    kind: str, name: str, arms: dict[str, Arm], other_names: tuple[str, ...] = ()
) -> None:
    """Raise `PongError` unless some arm can log the metric `name`."""
    if any(arm.may_log_any_metric for arm in arms.values()):
        check_column_name(name)
        return
    known_names = dict.fromkeys([*other_names, *_COMMON_COLUMNS])
    for arm in arms.values():
        known_names |= dict.fromkeys(get_metrics(arm.config) if arm.config else ())
    if name not in known_names:
        for quantity in QUANTITIES.values():
            if quantity.metric == name and quantity.requirement:
                raise PongError(f"{name} is only for {quantity.requirement.description}")
    check_known(kind, name, known_names)


def _check_quantity(name: str, arms: dict[str, Arm]) -> None:
    if name not in QUANTITIES:
        check_metric("quantity", name, arms, tuple(QUANTITIES))
    elif requirement := QUANTITIES[name].requirement:
        for arm_name, arm in arms.items():
            is_possible = arm.may_log_any_metric and requirement.metric in _LEARNER_METRICS
            if arm.config and requirement.metric not in get_metrics(arm.config) and not is_possible:
                raise PongError(
                    f"{name} is only for {requirement.description}, and arm {arm_name!r} trains "
                    f"{arm.config.learner} on {arm.config.env}"
                )
