"""Each learner learns the simulator from pixels."""

import pytest

from keras_pong import DQN, PolicyGradient
from keras_pong.inference.agent import Agent
from keras_pong.inference.evaluation import evaluate_agent
from keras_pong.training.model_builder import build_learner, build_model
from keras_pong.training.trainer import Trainer


@pytest.mark.slow
@pytest.mark.parametrize("learner_class", [DQN, PolicyGradient])
def test_fast_preset_learns(learner_class):
    config = learner_class.config_class(env="sim", steps=200_000, anneal_steps=200_000, seed=7)
    model = build_model(config, learner_class)
    agent = Agent(config, model)
    assert evaluate_agent(agent, 50).hit_rate < 0.4
    Trainer(config, build_learner(config, learner_class, model)).run()
    assert evaluate_agent(agent, 50).hit_rate > 0.8
