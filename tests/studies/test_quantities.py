"""The quantities that come from a training log."""

import helpers
import numpy as np
import pytest

from keras_pong import DQNConfig, PGConfig
from keras_pong.studies.quantities import compute_from_log


def compute_quantity(name, config, **log):
    return compute_from_log(name, {key: np.array(log[key], float) for key in log}, config)


@pytest.mark.parametrize(
    ("entropy", "step"), [([1, 0, 1, 0], 40), ([1, None, 0, 0], 30), ([0] * 4, 10), ([1] * 4, 50)]
)
def test_steps_to_stick_without_action_shares(entropy, step):
    log = {"step": [10, 20, 30, 40, 50], "entropy": [*entropy, entropy[-1]]}
    assert compute_quantity("steps_to_stick", helpers.make_pg_config(), **log) == step


@pytest.mark.parametrize(
    ("points_won", "up_share", "expected"),
    [
        ([20, 20, 20, 20], [0.4, 0.4, 0.4, 0.4], (1, 0, 40)),
        ([0, 0, 0, 0], [0.4, 0.4, 0.4, 0.4], (0, 0, 40)),
        ([0, 0, 0, 0], [0.4, 0, 0, 0], (0, 1, 20)),
        ([0, 20, 0, 0], [0, 0, 0, 0], (0, 1, 30)),
    ],
)
def test_stuck_depends_on_actions_and_points(points_won, up_share, expected):
    log = {"step": [10, 20, 30, 40], "points_won": points_won, "points_lost": [100] * 4}
    log |= {"up_share": up_share, "down_share": [0.4] * 4, "entropy": [0] * 4}
    names = "learning", "stuck", "steps_to_stick"
    assert tuple(compute_quantity(name, PGConfig(), **log) for name in names) == expected


def test_stuck_is_unknown_without_action_shares():
    log = {"step": [10], "points_won": [0], "points_lost": [100]}
    assert compute_quantity("learning", PGConfig(), **log) == 0
    assert compute_quantity("stuck", PGConfig(), **log) is None


def test_last_quarter_means():
    log = {"step": [100, 200], "points_won": [0, 1], "points_lost": [5, 3], "reward": [9, 4]}
    config = helpers.make_pg_config(frame_skip=4)
    assert compute_quantity("points_share", config, **log) == 0.25
    assert compute_quantity("training_reward", config, **log) == 100
    assert compute_quantity("entropy", config, **log) is None
    assert compute_quantity("mine", config, step=[70, 80, 100], mine=[9, 1, 2]) == 1.5


def test_learning_on_another_environment():
    config = DQNConfig(env="CartPole-v1")
    assert compute_quantity("learning", config, step=[10, 20], score=[20, 90]) == 1
    assert compute_quantity("training_score", config, step=[10, 20], score=[20, 90]) == 90


def test_overall_points_share_and_minority_direction_share():
    log = {"step": [10, 20], "points_won": [1, 9], "points_lost": [29, 11]}
    assert compute_quantity("overall_points_share", PGConfig(), **log) == 0.2
    assert compute_quantity("minority_direction_share", PGConfig(), **log) is None
    log |= {"up_share": [0.3, 0.7], "down_share": [0.3, 0.1]}
    assert compute_quantity("minority_direction_share", PGConfig(), **log) == 0.1
