"""The examples run, and the plain-Keras ones make the same updates as the package."""

from pathlib import Path

import gymnasium
import helpers
import keras
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import keras_pong
from keras_pong import DQNConfig, PGConfig
from keras_pong.cli import main
from keras_pong.core.replay import ReplayBatch, ReplayIndices
from keras_pong.training import model_builder
from keras_pong.user_code import import_source

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


def import_example(name):
    return import_source(str(EXAMPLES / f"{name}.py"), "learner")


def build_learner(config, learner_class):
    model = model_builder.build_model(config, learner_class)
    return model_builder.build_learner(config, learner_class, model)


def make_batch(rng, size, shape, dtype, action_count):
    observations = (255 * (rng.random((2, size, *shape)) < 0.02)).astype(dtype)
    return ReplayBatch(
        observations=observations[0],
        actions=rng.integers(action_count, size=size, dtype=np.int32),
        returns=rng.normal(size=size).astype(np.float32),
        discounts=np.full(size, 0.99, np.float32),
        next_observations=observations[1],
        extras={},
        indices=ReplayIndices(*np.zeros((2, size), np.int64)),
    )


def flatten_weights(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def assert_equal_updates(initial, example_model, package_model):
    actual, expected = flatten_weights(example_model), flatten_weights(package_model)
    assert np.linalg.norm(actual - expected) < 1e-2 * np.linalg.norm(expected - initial)


@pytest.mark.parametrize("bias", [0, 30], ids=["uniform", "clipped"])
def test_blog_example_updates_equal_package(bias, monkeypatch):
    example, rng = import_example("blog_policy_gradient"), np.random.default_rng(0)
    learner = build_learner(PGConfig(preset="blog", replay_size=100), keras_pong.PolicyGradient)
    learner.model.weights[-1].assign([bias, bias, 0, 0, 0, 0])
    model = example.build_model()
    for variable, source in zip(model.variables, learner.model.variables, strict=True):
        variable.assign(source)  # with dropout's seed
    initial = flatten_weights(model)
    monkeypatch.setattr(learner, "iterate_minibatches", lambda examples: [examples])  # no shuffle
    for _ in range(3):
        batch = make_batch(rng, 30, (1, 80, 80), np.float32, 6)
        monkeypatch.setattr(learner, "sample_batch", lambda batch=batch: batch)
        learner.train()
        example.train(model, batch)
    assert_equal_updates(initial, model, learner.model)


def test_dqn_example_updates_equal_package():
    example, rng = import_example("paper_dqn"), np.random.default_rng(0)
    learner = build_learner(DQNConfig(preset="paper", replay_size=100), keras_pong.DQN)
    q_network, target_network = example.build_q_network(), example.build_q_network()
    for network in q_network, target_network:
        network.set_weights(learner.model.get_weights())
    regressor, initial = example.build_regressor(q_network), flatten_weights(q_network)
    for _ in range(3):
        batch = make_batch(rng, 8, (4, 60, 50), np.uint8, 3)
        learner.update(batch)
        example.train(regressor, target_network, batch)
    assert_equal_updates(initial, q_network, learner.model)


@pytest.mark.parametrize(
    ("name", "builder", "steps", "output"),
    [
        ("blog_policy_gradient", "build_model", 1_300, "of the last 20 points"),
        ("paper_dqn", "build_q_network", 1_005, "frame 1,000: reward"),
    ],
)
def test_plain_keras_example_trains(name, builder, steps, output, capsys):
    example = import_example(name)
    keras.utils.set_random_seed(0)
    initial = flatten_weights(getattr(example, builder)())
    change = np.abs(flatten_weights(example.main(steps)) - initial).max()
    assert 0 < change < 0.05  # a few steps from the same initial weights
    assert output in capsys.readouterr().out


def test_double_dqn_example_equals_flag(tmp_path):
    learner = import_example("custom_learner").DoubleDQN
    helpers.train_run(helpers.make_dqn_config(), tmp_path / "example", learner=learner)
    helpers.train_run(helpers.make_dqn_config(double=True), tmp_path / "flag")
    helpers.train_run(helpers.make_dqn_config(), tmp_path / "plain")
    example, flag, plain = (helpers.read_rows(tmp_path / n) for n in ("example", "flag", "plain"))
    assert example == flag != plain


def test_advantage_learning_example_adds_flag_and_column(tmp_path):
    reference = f"{EXAMPLES / 'custom_learner.py'}:AdvantageLearning"
    flags = ["--learner", reference, "--gap-weight", "0.3", "--out", str(tmp_path)]
    assert main(["train-dqn", *helpers.DQN_FLAGS, *flags]) == 0
    assert helpers.read_rows(tmp_path)[-1]["action_gap"] > 0
    assert '"gap_weight": 0.3' in (tmp_path / "config.json").read_text()


def test_soft_q_example_resumes_exactly(tmp_path):
    learner = import_example("custom_learner").SoftQLearning
    config = DQNConfig(**helpers.CARTPOLE, train_every=8, sync_every=7)
    helpers.train_run(config, tmp_path / "whole", learner=learner)
    helpers.train_run(config, tmp_path / "parts", helpers.AtStep(240), learner=learner)
    helpers.resume_run(tmp_path / "parts", learner=learner)
    assert helpers.read_rows(tmp_path / "parts") == helpers.read_rows(tmp_path / "whole")
    assert helpers.read_rows(tmp_path / "whole")[-1]["soft_value"] > 0.05 * np.log(2)


def test_custom_env_example_is_learnt(tmp_path):
    import_example("custom_env")
    check_env(gymnasium.make("Catch-v0").unwrapped)
    config = DQNConfig(env="Catch-v0", steps=30_000, explore_steps=10_000, evaluation_episodes=10)
    assert helpers.train_run(config, tmp_path).evaluation.mean_score > 0  # random play: -8
