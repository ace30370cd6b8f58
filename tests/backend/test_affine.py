"""The forward pass as one matrix product."""

import helpers
import numpy as np
import pytest

from keras_pong import PolicyGradient
from keras_pong.backend.affine import AffineForwardPass, is_affine
from keras_pong.learners.policy_gradient.learner import PolicyBatch
from keras_pong.training.model_builder import build_learner, build_model


def test_affine_forward_pass_matches_the_model():
    config = helpers.make_pg_config(zero_level=7)
    learner = build_learner(config, PolicyGradient, build_model(config, PolicyGradient))
    assert isinstance(learner._forward_pass, AffineForwardPass)
    observations = np.random.default_rng(0).uniform(0, 255, (5, 1, 16, 16)).astype(np.float32)
    [before] = learner.predict(observations)
    np.testing.assert_allclose(before, learner.model(observations), atol=1e-5)
    ones = np.ones(5, np.float32)
    learner.update(PolicyBatch(observations, np.zeros(5, int), ones, ones, {}))
    [after] = learner.predict(observations)
    np.testing.assert_allclose(after, learner.model(observations), atol=1e-5)
    assert abs(after - before).min() > 1e-3


@pytest.mark.parametrize(
    "settings", [{"conv_layers": 2}, {"baseline": True}, {"motion": "stack"}], ids=str
)
def test_other_models_are_not_affine(settings):
    assert not is_affine(build_model(helpers.make_pg_config(**settings), PolicyGradient))
