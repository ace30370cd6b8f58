"""The policy gradient, against hand-computed values and against the blog's own Keras code."""

from math import log

import keras
import numpy as np
import pytest
from keras import layers

from keras_pong import PGConfig, PolicyGradient
from keras_pong.core.optimizers import RMSprop2017
from keras_pong.core.replay import ReplayIndices
from keras_pong.envs.vector_env import StepResult
from keras_pong.errors import SettingError
from keras_pong.learners.policy_gradient.learner import PolicyBatch
from keras_pong.training.model_builder import build_model

POLICY = np.array([1 / 2, 1 / 4, 1 / 4])
ENTROPY = 1.5 * log(2)
VALUE = 0.5
Q_VALUES = [0.25, 0.75, -0.25]  # their mean under POLICY is 0.25
SETTINGS = {
    **{"preset": "blog", "env": "CartPole-v1", "replay_size": 1000, "gamma": 0.5},
    **{"cut_at_rewards": True, "train_unit": "points", "warmup_points": 20, "keras_2017": False},
}
Q_CRITIC = {"baseline": True, "q_critic": True}
SMALL_BLOG = {"preset": "blog", "height": 16, "width": 16, "replay_size": 100}


def make_learner(layer_options=None, learner_class=PolicyGradient, **settings):
    """A learner whose model ignores its input, and outputs log(POLICY) and VALUE or Q_VALUES."""
    config, inputs = PGConfig(**SETTINGS | settings), keras.Input((1, 4))
    flat = layers.Flatten()(layers.Rescaling(0)(inputs))
    values = Q_VALUES if config.q_critic else [VALUE]
    logits, value = layers.Dense(3, **layer_options or {}), layers.Dense(len(values))
    model = keras.Model(inputs, [logits(flat), value(flat)] if config.baseline else logits(flat))
    logits.set_weights([np.ones((4, 3)), np.log(POLICY)])
    if config.baseline:
        value.bias.assign(values)
    return learner_class(config, model, np.random.default_rng(0))


def store_step(learner, reward=0, terminated=False):
    """Act in every environment, and store the step. Returns the actions."""
    env_count = learner.config.games
    frames = np.zeros((env_count, 4), np.float32)
    actions, extras = learner.act(frames[:, None])
    rewards, terminal = np.full(env_count, reward, np.float32), np.full(env_count, terminated)
    result = StepResult(frames, rewards, terminal, terminal, rewards, None)
    learner.store_transition(frames, actions, result, extras)
    return actions


def get_first_steps(learner, count):
    return learner.replay_buffer.get_batch(ReplayIndices(np.arange(count), np.zeros(count, int)))


def compute_advantages(learner, count):
    return learner.compute_returns_and_advantages(get_first_steps(learner, count))[1].tolist()


@pytest.fixture
def train_on_two_steps(monkeypatch):
    """One update on the actions 0 and 1, whose returns are 0.5 and 1. Returns the metrics."""

    def train(learner):
        actions = iter(np.array([[0], [1]]))
        monkeypatch.setattr(
            "keras_pong.core.distributions.sample_categorical", lambda *_: next(actions)
        )
        monkeypatch.setattr(learner, "sample_batch", lambda: get_first_steps(learner, 2))
        store_step(learner, 0)
        store_step(learner, 1)
        learner.train()
        return learner.get_metrics()

    return train


def test_blog_preset_values():
    expected = {
        **{"env": "atari", "games": 1, "sticky_actions": 0.25, "random_frame_skip": True},
        **{"six_actions": True, "motion": "blend", "network": "blog", "conv_layers": 1},
        **{"optimizer": "rmsprop", "learning_rate": 1e-3, "anneal_steps": 0, "batch_size": 32},
        **{"train_every": 1, "train_unit": "points", "samples": 30, "epochs": 1},
        **{"gamma": 0.98, "centre": True, "cut_at_rewards": True, "oversample_recent": 0},
        **{"warmup_points": 20, "warmup_steps": 0, "noise": (0.5, 0.1, 0.01), "noise_points": 20},
        **{"ratio_clip": 0, "baseline": False, "normalise": False, "entropy_bonus": 0},
        **{"n_steps": None, "greedy": False, "oversample": 0.5},
        **{"keras_2017": True, "optimizer_epsilon": 1e-8},
    }
    assert PGConfig(preset="blog").model_dump(include=set(expected)) == expected


@pytest.mark.parametrize("env", ["atari", "sim", "CartPole-v1", "ALE/Breakout-v5"])
def test_keras_2017_is_on_only_in_the_blog_preset(env):
    assert [name for name in PGConfig.presets if PGConfig(preset=name, env=env).keras_2017] == [
        "blog"
    ]


@pytest.mark.parametrize(
    ("keras_2017", "optimizer_class", "divisor"),
    [(True, RMSprop2017, 1), (False, keras.optimizers.RMSprop, 2)],
)
def test_keras_2017_selects_loss_and_optimizer(
    keras_2017, optimizer_class, divisor, train_on_two_steps
):
    learner = make_learner(keras_2017=keras_2017, baseline=True, centre=False, value_weight=0)
    assert type(learner.optimizer) is optimizer_class
    # The advantages are 0 and 0.5. Keras 2017 averages over the nonzero one only.
    assert train_on_two_steps(learner)["loss"] == pytest.approx(0.5 * log(4) / divisor)


@pytest.mark.slow
@pytest.mark.parametrize("keras_2017", [False, True])
def test_blog_preset_matches_train_on_batch(keras_2017, monkeypatch):
    config = PGConfig(**SMALL_BLOG, keras_2017=keras_2017)
    model = build_model(config, PolicyGradient)
    model.layers[-2].rate = 0  # the two models would drop different features
    learner = PolicyGradient(config, model, np.random.default_rng(0))
    reference = keras.Sequential([keras.Input((16, 16, 1)), layers.Conv2D(2, 3), layers.Flatten()])
    reference.add(layers.Dense(6, activation="softmax"))
    reference.set_weights(model.get_weights())
    # With the default epsilon, RMSprop2017 would amplify the rounding errors of zero gradients.
    epsilon = learner.optimizer.epsilon = 1e-3 if keras_2017 else config.optimizer_epsilon
    optimizer_class = RMSprop2017 if keras_2017 else keras.optimizers.RMSprop
    reference.compile(
        optimizer_class(1e-3, epsilon=epsilon), "categorical_crossentropy", jit_compile=False
    )

    frames = np.random.default_rng(1).integers(2, size=(40, 16, 16), dtype=np.uint8) * 255
    rewards = np.array([0] * 19 + [1] + [0] * 19 + [-1], np.float32)
    actions, terminal = np.arange(40) % 6, np.array([False])
    for t in range(40):
        result = StepResult(frames[[t]], rewards[[t]], terminal, terminal, rewards[[t]], None)
        learner.store_transition(frames[[t]], actions[[t]], result, {})
    states = (frames + np.concatenate([frames[:1], frames[:-1]]) / 2)[..., None] / 255
    returns = np.outer([1, -1], 0.98 ** np.arange(19, -1, -1)).ravel()

    batches = [learner.sample_batch() for _ in range(3)]
    monkeypatch.setattr(learner, "sample_batch", iter(batches).__next__)
    for batch in batches:
        learner.train()
        times = batch.indices.times
        assert len(times) == 30
        advantages = returns[times] - returns[times].mean()
        reference.reset_metrics()
        loss = reference.train_on_batch(states[times], np.eye(6)[actions[times]], advantages)
        assert learner.get_metrics()["loss"] == pytest.approx(loss, abs=1e-5)
        for actual, expected in zip(model.get_weights(), reference.get_weights(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_dropout_is_active_only_in_updates(monkeypatch):
    config = PGConfig(**SMALL_BLOG)
    learner = PolicyGradient(config, build_model(config, PolicyGradient), np.random.default_rng(0))
    monkeypatch.setattr(learner, "get_learning_rate", lambda: 0)
    states, ones = np.full((1, 1, 16, 16), 255, np.float32), np.ones(1, np.float32)
    batch = PolicyBatch(states, np.array([0]), ones, ones, {})
    assert learner.update(batch)["loss"] != learner.update(batch)["loss"]
    np.testing.assert_allclose(learner.predict(states)[0], learner.model(states), atol=1e-5)


@pytest.mark.parametrize("n_steps", [None, 2])
def test_returns_are_monte_carlo_without_baseline(n_steps):
    learner = make_learner(n_steps=n_steps)
    for reward in (0, 0, 1, 0, -1):
        store_step(learner, reward)
    assert compute_advantages(learner, 5) == [0.25, 0.5, 1, -0.5, -1]


def test_baseline_is_subtracted_and_bootstrapped():
    learner = make_learner(baseline=True, n_steps=2)
    for reward in (0, 0, 1, 0, 0):
        store_step(learner, reward)
    assert compute_advantages(learner, 3) == [0.25 * VALUE - VALUE, 0.5 - VALUE, 1 - VALUE]


@pytest.mark.parametrize(("alpha", "gap_terms"), [(0, [0, 0, 0]), (0.5, [0.25, 0, 0.5])])
def test_q_critic_bootstraps_from_the_target_network(alpha, gap_terms):
    learner = make_learner(**Q_CRITIC, n_steps=2, advantage_learning=alpha)
    learner.q_critic.target_network.layers[-1].bias.assign([1, 2, 4])
    for reward in (0, 0, 1, 0, 0):
        store_step(learner, reward)
    batch = get_first_steps(learner, 3)._replace(actions=np.arange(3))
    targets, advantages = learner.compute_returns_and_advantages(batch)
    assert targets == pytest.approx(np.subtract([0.25 * 4, 0.5, 1], gap_terms))
    assert advantages == pytest.approx([0, 0.5, -0.5], abs=1e-6)


def test_q_critic_target_network_follows_sync_every(train_on_two_steps):
    learner, biases = make_learner(**Q_CRITIC, sync_every=2), []
    for _ in range(2):
        train_on_two_steps(learner)
        biases.append(learner.q_critic.target_network.get_weights()[-1].tolist())
    assert biases[0] == Q_VALUES != biases[1] == learner.model.get_weights()[-1].tolist()


def test_q_critic_refuses_a_state_value_head():
    model = make_learner(baseline=True).model
    with pytest.raises(SettingError, match=r"q_critic needs .* \[\(3,\), \(1,\)\]"):
        PolicyGradient(PGConfig(**SETTINGS | Q_CRITIC), model, np.random.default_rng(0))


def test_prioritized_update_weights_every_term_and_stores_the_errors():
    learner = make_learner(baseline=True, priority_exponent=1, value_weight=2, entropy_bonus=0.1)
    for reward in (0, 1):
        store_step(learner, reward)
    advantages, targets, importance = np.float32([[1, 2], [0.25, 2.5], [1, 0.5]])
    states, indices = np.zeros((2, 1, 4), np.float32), (np.array([1, 0]), np.zeros(2, int))
    extras = {"importance_weights": importance}
    outputs = learner.update(
        PolicyBatch(states, np.arange(2), advantages, targets, extras, indices)
    )
    crossentropy, squared_error = (log(2) + 0.5 * 2 * log(4)) / 2, (0.25**2 + 0.5 * 2**2) / 2
    expected = crossentropy + 2 * squared_error - 0.1 * 0.75 * ENTROPY
    assert (outputs["loss"], outputs["entropy"]) == pytest.approx((expected, ENTROPY))
    assert learner.replay_buffer.priorities[:2, 0] == pytest.approx([2, 0.25], abs=1e-5)


def test_prioritized_history_still_oversamples():
    learner = make_learner(baseline=True, priority_exponent=1, oversample=1)
    for reward in (0, -1, 0, 1, 0, -1):
        store_step(learner, reward)
    learner.replay_buffer.update_priorities(
        ReplayIndices(np.array([2]), np.array([0])), np.zeros(1)
    )
    assert set(learner.sample_batch().indices.times) == {3}


@pytest.mark.parametrize(
    ("settings", "weights", "other_terms"),
    [
        ({"centre": False}, [0.5, 1], 0),
        ({}, [-0.25, 0.25], 0),
        ({"normalise": True}, [-1, 1], 0),
        ({"entropy_bonus": 0.1}, [-0.25, 0.25], -0.1 * ENTROPY),
        ({"baseline": True, "centre": False, "value_weight": 2}, [0, 0.5], 2 * 0.5**2 / 2),
        # With noise of 0.5, the behavior probabilities are 0.4 and 0.3, not 0.5 and 0.25.
        ({"ratio_clip": 0.5, "centre": False}, [0.5 * 0.5 / 0.4, 0.25 / 0.3], 0),
        ({"ratio_clip": 0.2, "centre": False}, [0, 0.25 / 0.3], 0),
        ({**Q_CRITIC, "centre": False, "value_weight": 2}, [0, 0.5], 2 * 0.25**2),
        ({"q_critic": True, "priority_exponent": 1}, [-0.25, 0.25], 0),
    ],
    ids=[
        *("plain", "centred", "normalised", "entropy", "baseline", "ratio", "clipped ratio"),
        *("q critic", "critic's settings without a baseline"),
    ],
)
def test_logged_loss(settings, weights, other_terms, train_on_two_steps):
    metrics = train_on_two_steps(make_learner(**settings))
    expected = -(weights[0] * log(1 / 2) + weights[1] * log(1 / 4)) / 2 + other_terms
    assert (metrics["loss"], metrics["entropy"]) == pytest.approx((expected, ENTROPY), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [("kernel_regularizer", 12), ("activity_regularizer", (np.log(POLICY) ** 2).sum())],
)
def test_loss_includes_model_losses(name, penalty, train_on_two_steps):
    learner = make_learner({name: keras.regularizers.L2(0.5)})
    assert train_on_two_steps(learner)["loss"] == pytest.approx(0.25 * log(2) / 2 + 0.5 * penalty)
    assert (learner.model.get_weights()[0] < 1).all() == (name == "kernel_regularizer")


def test_warmup_points_and_noise_schedule():
    learner, update_counts, noise = make_learner(oversample=0.5), [], []
    for _ in range(65):
        noise.append(learner.get_noise())
        for reward in (0, -1):
            store_step(learner, reward)
            learner.learn()
        update_counts.append(learner.update_count)
    assert update_counts == [0] * 19 + list(range(1, 47))  # the first follows the twentieth point
    assert noise == [0.5] * 40 + [0.1] * 20 + [0.01] * 5


@pytest.mark.parametrize(("noise", "expected"), [((), POLICY), ((0.5,), [0.4, 0.3, 0.3])])
def test_behavior_probabilities(noise, expected):
    learner = make_learner(games=1000, replay_size=20_000, noise=noise)
    actions = np.array([store_step(learner) for _ in range(10)])
    assert np.bincount(actions.ravel()) / 10_000 == pytest.approx(expected, abs=0.015)
    stored = learner.replay_buffer.extras["behavior_probabilities"][:10]
    np.testing.assert_allclose(stored, np.array(expected)[actions], rtol=1e-5)


@pytest.mark.parametrize(("unit", "expected"), [("steps", 24), ("points", 12), ("episodes", 4)])
def test_train_unit(unit, expected, monkeypatch):
    learner, calls = make_learner(games=2, train_unit=unit, train_every=5, warmup_points=0), []
    monkeypatch.setattr(learner, "train", lambda: calls.append(learner.step_count))
    for step in range(1, 61):
        store_step(learner, reward=step % 2 == 0, terminated=step % 6 == 0)
        learner.learn()
    assert len(calls) == expected


def test_minibatches_are_shuffled_in_each_epoch():
    rows = np.arange(10)
    examples = PolicyBatch(rows, rows, rows, rows, {"row": rows}, (rows, rows))
    batches = list(make_learner(batch_size=4, epochs=2).iterate_minibatches(examples))
    assert [len(batch.actions) for batch in batches] == [4, 4, 2, 4, 4, 2]
    for batch in batches:
        np.testing.assert_array_equal([*batch[:4], *batch.indices], [batch.extras["row"]] * 6)
    first, second = np.concatenate([batch.actions for batch in batches]).reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_predict_follows_weights_that_a_subclass_assigns():
    class Assigning(PolicyGradient):
        def train(self):
            self.model.layers[-1].bias.assign([1, 2, 3])

    learner = make_learner(learner_class=Assigning, warmup_points=0)
    store_step(learner, reward=1)
    learner.learn()
    assert learner.predict(np.zeros((1, 1, 4), np.float32))[0].tolist() == [[1, 2, 3]]
