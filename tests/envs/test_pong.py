"""The metrics of Pong, and the assessment of a run from them."""

import numpy as np
import pytest

from keras_pong import PGConfig
from keras_pong.config.metrics import convert_to_columns

# Action counts, in the order stay, up, down, and then the same with FIRE.
BALANCED, ONLY_UP = [30, 35, 35], [1, 98, 1]
SIX_BALANCED, SIX_ONLY_UP = [0, 50, 0, 0, 0, 50], [0, 50, 0, 0, 50, 0]


def make_rows(env_spec, action_counts, won=0, lost=200, hits=0, count=8, **cells):
    totals = {"points_won": won, "points_lost": lost, "hits": hits, "paper_reward": 0}
    row = env_spec.compute_row(totals, np.array(action_counts)) | cells
    return [row | {"step": 10_000 * (index + 1)} for index in range(count)]


def get_status(env_spec, rows):
    assessment = env_spec.assess_training(convert_to_columns(rows))
    return assessment and assessment.status


@pytest.mark.parametrize("entropy", [0.01, 0.69, 1.09])  # it has no effect
@pytest.mark.parametrize(
    ("action_counts", "won", "expected"),
    [
        (BALANCED, 100, "learning"),
        (BALANCED, 1, "not learning"),
        (ONLY_UP, 1, "stuck"),
        ([100, 0, 0], 0, "stuck"),
        (SIX_BALANCED, 100, "learning"),
        (SIX_BALANCED, 1, "not learning"),
        (SIX_ONLY_UP, 1, "stuck"),
        (SIX_ONLY_UP, 100, "learning"),
    ],
)
def test_atari_status(action_counts, won, expected, entropy):
    env_spec = PGConfig(env="atari", six_actions=len(action_counts) == 6).env_spec
    assert (
        get_status(env_spec, make_rows(env_spec, action_counts, won, entropy=entropy)) == expected
    )


@pytest.mark.parametrize(
    ("action_counts", "hits", "expected"),
    [(BALANCED, 1800, "learning"), (BALANCED, 40, "not learning"), (ONLY_UP, 40, "stuck")],
)
def test_simulator_status(action_counts, hits, expected):
    env_spec = PGConfig(env="sim").env_spec
    assert get_status(env_spec, make_rows(env_spec, action_counts, hits=hits)) == expected


def test_assessment_uses_the_last_quarter():
    env_spec = PGConfig(env="atari").env_spec
    winning, stuck = make_rows(env_spec, BALANCED, won=500), make_rows(env_spec, ONLY_UP)
    assert get_status(env_spec, winning[:6] + stuck[6:]) == "stuck"
    assert get_status(env_spec, stuck[:6] + winning[6:]) == "learning"
    evidence = env_spec.assess_training(convert_to_columns(stuck)).evidence
    assert "0.0% of the points" in evidence
    assert "98% of its actions move up and 1% move down" in evidence


def test_no_assessment_from_few_points():
    env_spec = PGConfig(env="atari").env_spec
    assert get_status(env_spec, []) is None
    assert get_status(env_spec, make_rows(env_spec, ONLY_UP, lost=2)) is None


def test_not_stuck_without_action_columns():
    rows = [{"step": 50_000, "points_won": 0, "points_lost": 999}]
    assert get_status(PGConfig(env="atari").env_spec, rows) == "not learning"
