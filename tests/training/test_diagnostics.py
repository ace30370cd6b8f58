"""A run that has not learnt says so, and what to change."""

import helpers
import numpy as np
import pytest

from keras_pong import DQNConfig, PGConfig
from keras_pong.envs.spec import Episodes
from keras_pong.inference.evaluation import Evaluation
from keras_pong.training.diagnostics import diagnose_run

SIM_DQN, ATARI_DQN, BLOG = DQNConfig(), DQNConfig(env="atari"), PGConfig(preset="blog")
BALANCED, ONE_SIDED = {"up_share": 0.4, "down_share": 0.4}, {"up_share": 1, "down_share": 0}


def make_rows(**cells):
    row = {"updates": 50, "points_won": 0, "points_lost": 1000, **BALANCED, **cells}
    return [row | {"step": step} for step in (1000, 2000, 3000, 4000)]


def make_evaluation(config, score=0, **events):
    events = {name: np.array([events.get(name, 0)]) for name in config.env_spec.event_names}
    return Evaluation(config.env_spec, Episodes(np.array([score]), np.zeros(1), events), "", "")


@pytest.mark.parametrize(
    ("config", "flag"),
    [
        (helpers.make_dqn_config(steps=8), "--warmup-steps"),
        (helpers.make_pg_config(steps=8), "--warmup-points"),
    ],
)
def test_run_below_warmup_is_reported(config, flag, tmp_path):
    assert helpers.train_run(config, tmp_path).problem == (
        "Nothing was learnt: the run ended after 8 steps, before its first update. "
        f"Raise --steps, or lower {flag}."
    )


def test_dqn_that_never_learns_is_reported():
    evaluation = make_evaluation(SIM_DQN, hits=10, points_lost=90)
    problem = diagnose_run(SIM_DQN, make_rows(hits=100, **ONE_SIDED), evaluation)
    assert "has not learnt" in problem and "returns 9% of the balls" in problem
    assert "--resume and more --steps" in problem
    evaluation = make_evaluation(ATARI_DQN, -21, points_lost=21)
    assert "wins 0.0% of the points" in diagnose_run(ATARI_DQN, make_rows(), evaluation)


def test_short_run_is_judged_by_evaluation():
    rows = make_rows(hits=1, points_lost=3)
    problem = diagnose_run(SIM_DQN, rows, make_evaluation(SIM_DQN, hits=10, points_lost=90))
    assert "its hit rate 10.0% is that of untrained play" in problem
    assert diagnose_run(SIM_DQN, rows, make_evaluation(SIM_DQN, hits=90, points_lost=10)) is None
    assert diagnose_run(SIM_DQN, rows, None) is None


def test_final_model_far_below_best_is_reported():
    rows = make_rows(hits=9000)
    rows[1]["evaluation"] = 0.98
    problem = diagnose_run(SIM_DQN, rows, make_evaluation(SIM_DQN, hits=60, points_lost=40))
    assert "(hit rate 60.0%) is far below the one from step 2,000 (hit rate 98.0%)" in problem
    assert "--best" in problem
    assert diagnose_run(SIM_DQN, rows, make_evaluation(SIM_DQN, hits=97, points_lost=3)) is None


def test_stuck_policy_is_defined_by_actions_and_points():
    problem = diagnose_run(BLOG, make_rows(**ONE_SIDED), None)
    assert "The policy is stuck" in problem and "100% of its actions move up" in problem
    assert diagnose_run(BLOG, make_rows(points_won=500, entropy=0.001), None) is None


@pytest.mark.parametrize(
    ("ratio_clip", "expected"), [(0, "--ratio-clip 0.5"), (0.2, "a lower --learning-rate")]
)
def test_stuck_remedy_depends_on_ratio_clip(ratio_clip, expected):
    config = PGConfig(ratio_clip=ratio_clip)
    assert f"or {expected};" in diagnose_run(config, make_rows(**ONE_SIDED), None)


def test_other_environment_is_judged_by_return():
    config = DQNConfig(env="CartPole-v1")
    rows = [{"step": step, "updates": 9, "score": 20} for step in (100, 200, 300, 400)]
    assert "return is 20.0, against 20.0 at the start" in diagnose_run(config, rows, None)
    rows[-1]["score"] = 400
    assert diagnose_run(config, rows, None) is None


@pytest.mark.parametrize(("score", "is_reported"), [(500, False), (22, True)])
def test_flat_return_is_reported_unless_solved(score, is_reported):
    config = DQNConfig(env="CartPole-v1")
    problem = diagnose_run(config, make_rows(score=score), make_evaluation(config, score))
    assert ("has not learnt" in (problem or "")) == is_reported
