"""The quantities that a study can measure, and the computation of those that come from a log."""

import math
from typing import Literal, NamedTuple

import numpy as np

from keras_pong.config.metrics import Columns, get_column, get_recent_mask
from keras_pong.envs.pong import compute_minority_direction_share
from keras_pong.learners.run_config import RunConfig
from keras_pong.plotting.curves import compute_curve

type Probe = Literal["log", "evaluation", "rewards", "survey"]
MIN_ENTROPY = 0.1  # nats, with three actions; a uniform choice of three has 1.1
ENTROPY_STICK_LABEL = "Steps until the entropy stays under its threshold (all, if it never does)"
ENTROPY_STICK_PROTOCOL = (
    "The training log, which has no action shares. The threshold is 0.1 + ln(actions / 3) nats; "
    "a policy that learns can also be under it"
)


class Requirement(NamedTuple):
    """A kind of run, identified by a metric that only its environment or learner defines."""

    metric: str
    description: str


class Quantity(NamedTuple):
    label: str
    probe: Probe  # how it is obtained; quantities with the same probe share one rollout
    requirement: Requirement | None = None
    is_binary: bool = False
    metric: str | None = None  # if it is the mean of this metric over the last quarter


_SIMULATOR = Requirement("hit_rate", "the simulator")
_PONG = Requirement("points_share", "Pong")
_POLICY = Requirement("entropy", "a policy gradient")
_RECENT = "last quarter of training"

QUANTITIES = {
    "hit_rate": Quantity("Share of balls returned, in evaluation", "evaluation", _SIMULATOR),
    "score": Quantity("Mean score (episode return), in evaluation", "evaluation"),
    "reward": Quantity("Reward per 1,000 frames", "rewards", _SIMULATOR),
    "reward_variance": Quantity("Variance of the reward per 1,000 frames", "rewards", _SIMULATOR),
    "edge_misses": Quantity("Miss rate: outer quarters less middle half", "survey", _PONG),
    "header_misses": Quantity("Miss rate: past the headers less elsewhere", "survey", _SIMULATOR),
    "miss_cycle": Quantity("Autocorrelation of misses, above chance", "survey", _PONG),
    "opponent_saliency": Quantity("Other paddle's share of saliency", "survey", _PONG),
    "dead_units": Quantity("Share of ReLUs that are dead", "survey"),
    "saturation": Quantity("Constant share of the last layer's power", "survey"),
    "points_share": Quantity(
        f"Share of points won, {_RECENT}", "log", _PONG, metric="points_share"
    ),
    "overall_points_share": Quantity("Share of points won, whole run", "log", _PONG),
    "minority_direction_share": Quantity(
        f"Share of actions in the rarer of up and down, {_RECENT}", "log", _PONG
    ),
    "training_hit_rate": Quantity(
        f"Share of balls returned, {_RECENT}", "log", _SIMULATOR, metric="hit_rate"
    ),
    "training_reward": Quantity(
        f"Reward per 10,000 frames, {_RECENT}", "log", _PONG, metric="reward"
    ),
    "training_score": Quantity(f"Score (episode return), {_RECENT}", "log", metric="score"),
    "entropy": Quantity(f"Entropy (nats), {_RECENT}", "log", _POLICY, metric="entropy"),
    "learning": Quantity(f"Learning (1) or not (0), {_RECENT}", "log", is_binary=True),
    "stuck": Quantity(f"Stuck (1) or not (0), {_RECENT}", "log", _PONG, is_binary=True),
    "steps_to_stick": Quantity("Steps until stuck (the run's length if never)", "log", _PONG),
    "lowest_loss": Quantity("Lowest loss", "log"),
    "diverged": Quantity("Diverged (1) or not (0)", "log", is_binary=True),
    "steps": Quantity("Steps trained", "log"),
    "seconds": Quantity("Seconds of training", "log"),
}


def get_quantity(name: str) -> Quantity:
    """Any other `name` is a logged metric, which is averaged over the last quarter of training."""
    return QUANTITIES.get(name) or Quantity(f"{name}, {_RECENT}", "log", metric=name)


def compute_from_log(name: str, columns: Columns, config: RunConfig) -> float | None:
    """The quantity `name`, or None if the log does not determine it."""
    if name == "steps_to_stick":
        return _compute_steps_to_stick(columns, config)
    if name == "overall_points_share":
        won, lost = (np.nansum(get_column(columns, n)) for n in ("points_won", "points_lost"))
        return float(won / (won + lost)) if won + lost else None
    if name == "minority_direction_share":
        return compute_minority_direction_share(columns) if has_action_shares(columns) else None
    if name in ("learning", "stuck"):
        status = _get_status(columns, config)
        is_unknown = name == "stuck" and status != "learning" and not has_action_shares(columns)
        return None if status is None or is_unknown else float(status == name)
    steps, values = compute_curve(get_quantity(name).metric or "loss", columns, config)
    if not len(values):
        return None
    if name == "lowest_loss":
        return float(values.min())
    return float(values[get_recent_mask({"step": steps})].mean())


def has_action_shares(columns: Columns) -> bool:
    """Format-1 logs have none, so they cannot show whether a run is stuck."""
    return "up_share" in columns


def _get_status(columns: Columns, config: RunConfig) -> str | None:
    assessment = config.env_spec.assess_training(columns)
    return assessment.status if assessment else None


def _compute_steps_to_stick(columns: Columns, config: RunConfig) -> float | None:
    """The step of the first row from which every row is stuck, or else the last step."""
    if has_action_shares(columns):
        steps = columns["step"]
        statuses = [
            _get_status({name: column[:row_count] for name, column in columns.items()}, config)
            for row_count in range(1, len(steps) + 1)
        ]
        if statuses[-1] is None:
            return None
        is_stuck = np.array([status == "stuck" for status in statuses])
    else:  # the definition under which format-1 results were reported
        steps, entropy = compute_curve("entropy", columns, config)
        if not len(steps):
            return None
        is_stuck = entropy < MIN_ENTROPY + math.log(config.env_spec.action_count / 3)
    if not is_stuck[-1]:
        return float(columns["step"][-1])
    return float(steps[np.flatnonzero(~is_stuck).max(initial=-1) + 1])
