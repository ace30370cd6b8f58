"""The DQN with a tabular model, so that each update can be computed by hand."""

import keras
import numpy as np
import pytest

from keras_pong import DQN, DQNConfig, PongError
from keras_pong.envs.vector_env import StepResult
from keras_pong.learners.metric_means import DivergedError
from keras_pong.training.model_builder import build_learner, build_model
from keras_pong.training.trainer import Trainer

Q = np.array([[1, 2, 3], [4, 8, 6], [20, 10, 0]], np.float32)  # one row per state
STATES = np.eye(4, dtype=np.float32)[:3]  # in the shape of CartPole's observations
SETTINGS = {
    **{"preset": "paper", "env": "CartPole-v1", "replay_size": 1000, "batch_size": 4},
    **{"gamma": 0.5, "warmup_steps": 0, "learning_rate": 1e-3},
}


def make_dqn(learner_class=DQN, layer_options=None, **settings):
    inputs = keras.Input((1, 4))
    dense = keras.layers.Dense(3, use_bias=False, **layer_options or {})
    model = keras.Model(inputs, dense(keras.layers.Flatten()(inputs)))
    set_q_table(model, Q)
    return learner_class(DQNConfig(**SETTINGS | settings), model, np.random.default_rng(0))


def store_step(dqn, state, action=0, reward=0, terminated=False, truncated=False):
    def repeat(value):
        return np.full(dqn.config.games, value)

    frames, rewards = STATES[repeat(state)], repeat(np.float32(reward))
    result = StepResult(
        frames, rewards, repeat(terminated), repeat(terminated or truncated), rewards, None
    )
    dqn.store_transition(frames, repeat(action), result, {})


def train_on_transition(dqn, **step):
    """One update on a transition from state 0 to state 1. Returns the metrics."""
    store_step(dqn, state=0, **step)
    store_step(dqn, state=1)
    dqn.train()
    return dqn.get_metrics()


def get_q_table(model):
    return model.get_weights()[0][:3]


def set_q_table(model, table):
    model.set_weights([STATES.T @ table])


def test_paper_preset_values():
    expected = {
        **{"env": "sim", "steps": 1_500_000, "games": 1, "frame_skip": 1, "sticky_actions": 0},
        **{"background": "black", "headers": False, "crop_bot": True, "opponent": "perfect"},
        **{"hit_reward": "every-frame", "match": False, "episode_frames": 0},
        **{"height": 60, "width": 60, "resize": "bilinear", "binarise": True, "white_level": 1},
        **{"motion": "stack", "stack_size": 4, "network": "paper", "dueling": False},
        **{"optimizer": "adam", "learning_rate": 1e-6, "anneal_steps": 0, "batch_size": 48},
        **{"gamma": 0.99, "n_steps": 1, "cut_at_rewards": False, "train_every": 1},
        **{"warmup_steps": 1_000, "replay_size": 200_000, "random_stay": 0.9},
        **{"initial_epsilon": 1, "final_epsilon": 0.05, "explore_steps": 10_000},
        **{"double": False, "loss": "mse", "priority_exponent": 0, "clip_rewards": False},
    }
    assert DQNConfig(preset="paper").model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("cut_at_rewards", "step", "target"),
    [
        (False, {"reward": 1}, 1 + 0.5 * 8),
        (True, {"reward": 0}, 0.5 * 8),
        (True, {"reward": 1}, 1),
        (False, {"reward": 1, "terminated": True}, 1),
        (False, {"reward": -1, "terminated": True}, -1),
    ],
    ids=["reward", "no reward", "end of a point", "winning point", "losing point"],
)
def test_update_moves_q_value_towards_td_target(cut_at_rewards, step, target):
    dqn = make_dqn(cut_at_rewards=cut_at_rewards, learning_rate=0.1)
    metrics = train_on_transition(dqn, action=2, **step)
    assert (metrics["loss"], metrics["max_q"]) == pytest.approx(((3 - target) ** 2, 3))
    assert metrics["td_error"] == pytest.approx(abs(3 - target))
    expected = Q.copy()
    expected[0, 2] += 0.1 * np.sign(target - 3)  # Adam's first step is its learning rate
    np.testing.assert_allclose(get_q_table(dqn.model), expected, atol=1e-5)


@pytest.mark.parametrize(("truncated", "target"), [(False, 1 + 0.5 * 2 + 0.25 * 20), (True, 5)])
def test_n_step_target_stops_before_truncation(truncated, target):
    dqn = make_dqn(n_steps=2)
    store_step(dqn, state=0, reward=1)
    store_step(dqn, state=1, reward=2, truncated=truncated)
    store_step(dqn, state=2)
    dqn.train()
    assert dqn.get_metrics()["loss"] == pytest.approx((1 - target) ** 2)


# In state 1 the target network's values are -4, -8 and -6, and the online argmax is action 1.
@pytest.mark.parametrize(("double", "next_value"), [(False, -4), (True, -8)])
def test_targets_use_the_target_network(double, next_value):
    dqn = make_dqn(double=double)
    set_q_table(dqn.target_network, -Q)
    assert train_on_transition(dqn)["loss"] == pytest.approx((1 - 0.5 * next_value) ** 2)


# In state 0 the Q-values are 1, 2 and 3, and the TD target is 0.5 x 8.
@pytest.mark.parametrize(("action", "td_error"), [(0, 1 - (4 - 0.25 * 2)), (2, 3 - 4)])
def test_advantage_learning(action, td_error):
    dqn = make_dqn(advantage_learning=0.25, learning_rate=0.1)
    assert train_on_transition(dqn, action=action)["loss"] == pytest.approx(td_error**2)
    expected = Q.copy()
    expected[0, action] += 0.1  # no gradient flows through the gap
    np.testing.assert_allclose(get_q_table(dqn.model), expected, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"eager": True}, {"optimizer": "rmsprop"}])
def test_weight_decay(settings):
    dqn = make_dqn(weight_decay=0.5, learning_rate=0.1, **settings)
    train_on_transition(dqn)  # only state 0 has a gradient
    np.testing.assert_allclose(get_q_table(dqn.model)[1:], 0.95 * Q[1:], rtol=1e-6)


@pytest.mark.parametrize(("reward", "expected"), [(0, 3 - 0.5), (-2.5, 0.5**2 / 2)])
def test_huber_loss(reward, expected):
    metrics = train_on_transition(make_dqn(loss="huber"), reward=reward)  # the error is -3 - reward
    assert metrics["loss"] == pytest.approx(expected)


def test_prioritized_update(monkeypatch):
    dqn = make_dqn(priority_exponent=1, importance_exponent=1, batch_size=64)
    for state in range(3):
        store_step(dqn, state)
    dqn.replay_buffer.priorities[:2, 0] = 1, 4
    batch = dqn.sample_batch()
    monkeypatch.setattr(dqn, "sample_batch", lambda: batch)
    dqn.train()
    # The TD errors are 1 - 8 / 2 and 4 - 20 / 2, and the importance weights are 1 and 1 / 4.
    assert set(batch.indices.times) == {0, 1}
    assert dqn.get_metrics()["loss"] == pytest.approx(9)
    assert dqn.replay_buffer.priorities[:3, 0] == pytest.approx([3, 6, 1])


@pytest.mark.parametrize(
    ("name", "penalty"), [("kernel_regularizer", (Q**2).sum()), ("activity_regularizer", 1 + 4 + 9)]
)
@pytest.mark.parametrize("double", [False, True])
def test_loss_includes_model_losses(name, penalty, double):
    dqn = make_dqn(
        layer_options={name: keras.regularizers.L2(0.5)}, double=double, learning_rate=0.1
    )
    assert train_on_transition(dqn)["loss"] == pytest.approx((1 - 4) ** 2 + 0.5 * penalty)
    assert get_q_table(dqn.model)[0, 1] == pytest.approx(2 - 0.1, abs=1e-4)  # no TD error there


def test_update_and_sync_intervals_are_coprime():
    dqn = make_dqn(games=4, train_every=7, sync_every=3, warmup_steps=20, learning_rate=0.01)
    synced_table, sync_counts = Q, []
    for step in range(4, 104, 4):
        store_step(dqn, state=1, reward=1)
        dqn.learn()
        assert dqn.update_count == max(step - 20, 0) // 7
        if (get_q_table(dqn.target_network) != synced_table).any():
            synced_table = get_q_table(dqn.model)
            sync_counts.append(dqn.update_count)
        np.testing.assert_array_equal(get_q_table(dqn.target_network), synced_table)
    assert sync_counts == [3, 6, 9]
    assert (get_q_table(dqn.model) != synced_table).any()


def test_several_updates_per_vector_step():
    dqn = make_dqn(games=8, train_every=3, warmup_steps=8)
    for _ in range(3):
        store_step(dqn, state=0)
        dqn.learn()
    assert dqn.update_count == 16 // 3


def test_no_update_with_empty_buffer():
    dqn = make_dqn()
    dqn.train()
    assert dqn.update_count == 0


def test_schedules_count_steps_of_all_environments():
    dqn = make_dqn(
        games=25, explore_steps=100, final_epsilon=0.2, anneal_steps=100, learning_rate=1
    )
    assert train_on_transition(dqn)["epsilon"] == pytest.approx(0.6)
    assert get_q_table(dqn.model)[0, 0] == pytest.approx(1 + 0.55, abs=1e-4)


@pytest.mark.parametrize(
    ("epsilon", "random_stay", "expected"),
    [
        (0, 0.9, [0, 1, 0]),
        (0.5, 0.9, [0.45, 0.525, 0.025]),
        (1, 0.9, [0.9, 0.05, 0.05]),
        (1, None, [1 / 3] * 3),
    ],
)
def test_epsilon_greedy_frequencies(epsilon, random_stay, expected):
    dqn = make_dqn(initial_epsilon=epsilon, random_stay=random_stay)
    actions = dqn.act(STATES[np.full(20_000, 1), None])
    assert np.bincount(actions, minlength=3) / 20_000 == pytest.approx(expected, abs=0.01)


def test_infinite_loss_raises():
    with pytest.raises(DivergedError, match="loss became inf at update 1"):
        train_on_transition(make_dqn(), reward=1e30)


def test_targets_of_wrong_shape_are_rejected():
    class ColumnTargets(DQN):
        def compute_targets(self, batch):
            return batch.returns[:, None]

    with pytest.raises(PongError, match=r"compute_targets must return shape \(B,\)"):
        train_on_transition(make_dqn(ColumnTargets))


def test_eager_loss_sees_real_values():
    td_errors = []

    class Inspected(DQN):
        def compute_loss(self, batch):
            loss, metrics = super().compute_loss(batch)
            td_errors.append(metrics["td_error"].numpy().tolist())
            return loss, metrics

    dqn = make_dqn(Inspected, eager=True, learning_rate=0.5)
    train_on_transition(dqn)
    dqn.train()
    np.testing.assert_allclose(td_errors, [[3] * 4, [2.5] * 4], rtol=1e-4)


@pytest.mark.parametrize("motion", ["stack", "blend"])
def test_buffer_holds_the_observations_and_actions_of_act(motion, monkeypatch):
    config = DQNConfig(
        preset="paper", network="blog", motion=motion, games=2, episode_frames=7, replay_size=100
    )
    learner = build_learner(config, DQN, build_model(config, DQN))
    trainer, act, observations, actions = Trainer(config, learner), learner.act, [], []

    def record_act(batch):
        observations.append(batch.copy())
        actions.append(act(batch))
        return actions[-1]

    monkeypatch.setattr(learner, "act", record_act)
    for _ in range(30):
        trainer.step()
    batch = learner.replay_buffer.sample(200, np.random.default_rng(0))
    np.testing.assert_array_equal(batch.observations, np.array(observations)[batch.indices])
    np.testing.assert_array_equal(batch.actions, np.array(actions)[batch.indices])
    assert set(range(29)) - set(batch.indices.times) == {6, 13, 20, 27}  # the truncated steps
