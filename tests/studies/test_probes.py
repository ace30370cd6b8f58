"""The measurements of a study that need a rollout."""

import numpy as np
import pytest

from keras_pong import DQNConfig, evaluate
from keras_pong.analysis import rollout_data
from keras_pong.analysis.arrivals import Arrival
from keras_pong.envs.simulator.simulator import Simulator
from keras_pong.envs.simulator.spec import SimulatorSpec
from keras_pong.inference.agent import Agent
from keras_pong.learners.dqn.learner import DQN
from keras_pong.studies import probes
from keras_pong.studies.quantities import QUANTITIES
from keras_pong.studies.study import Measure
from keras_pong.training.model_builder import build_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def agent():
    config = DQNConfig(seed=3)
    return Agent(config, build_model(config, DQN))


def take_measurements(agent, *measures):
    """The values by key, and the protocol that they share."""
    keys, values, protocols = zip(*probes.take_measurements(agent, measures), strict=True)
    assert len(set(keys)) == len(keys)
    (protocol,) = set(protocols)
    return dict(zip(keys, values, strict=True)), protocol


@pytest.mark.slow
def test_evaluation_measures_share_rollout(agent):
    game = {"headers": True, "episode_frames": 200}
    values, protocol = take_measurements(
        agent, Measure("hit_rate", 2, game), Measure("score", 2, game)
    )
    expected = evaluate(agent, 2, seed=3, **game)
    assert values == {
        "score episode_frames=200 episodes=2 headers=True": expected.mean_score,
        "hit_rate episode_frames=200 episodes=2 headers=True": expected.hit_rate,
    }
    assert protocol == expected.conditions


@pytest.mark.slow
def test_reward_windows(agent, monkeypatch):
    rewards, advance = [], Simulator.advance

    def record_rewards(simulator, actions):
        events = advance(simulator, actions)
        rewards.append(events.rewards)
        return events

    monkeypatch.setattr(Simulator, "advance", record_rewards)
    measure = Measure("reward", game={"episode_frames": 2_000, "speed_noise": 2})
    values, protocol = take_measurements(agent, measure)
    totals = np.reshape(rewards, (2, 1_000, 4)).sum(axis=1)
    assert values == {
        "reward episode_frames=2000 speed_noise=2": pytest.approx(totals.mean()),
        "reward_variance episode_frames=2000 speed_noise=2": pytest.approx(totals.var()),
    }
    assert protocol == (
        "4 games of 2,000 frames, perfect scripted opponent, speed noise 2 (trained with 0)"
    )


def test_reward_needs_one_window(agent):
    values, _ = take_measurements(agent, Measure("reward", game={"episode_frames": 500}))
    assert list(values.values()) == [None, None]


@pytest.mark.slow
def test_survey_quantities(agent, monkeypatch):
    monkeypatch.setattr(rollout_data, "MAX_DEFAULT_STEPS", 200)
    values, protocol = take_measurements(agent, Measure("dead_units"))
    assert set(values) == {name for name, each in QUANTITIES.items() if each.probe == "survey"}
    assert values["opponent_saliency"] == 0  # it is cropped out
    assert protocol == "200 decisions in 1 games"


@pytest.mark.slow
def test_survey_outside_pong(monkeypatch):
    monkeypatch.setattr(rollout_data, "MAX_DEFAULT_STEPS", 100)
    config = DQNConfig(env="CartPole-v1")
    model = build_model(config, DQN)
    model.set_weights([np.zeros_like(weights) for weights in model.get_weights()])
    values, _ = take_measurements(Agent(config, model), Measure("dead_units"))
    assert values == {"dead_units": 1, "saturation": 1}


def test_miss_rate_differences():
    def make_arrival(y, is_miss, previous_y=200):
        return Arrival(0, np.array([[100, previous_y], [25, y]]), is_miss)

    arrivals = [make_arrival(20, True), make_arrival(390, False), make_arrival(150, False)]
    assert probes.compute_header_misses(arrivals) is None
    arrivals.append(make_arrival(250, False, previous_y=30))
    assert probes.compute_edge_misses(arrivals, SimulatorSpec.court) == 0.5
    assert probes.compute_header_misses(arrivals) == pytest.approx(-1 / 3)


def test_miss_autocorrelation():
    assert probes.compute_miss_autocorrelation([[True, True, False, False, False] * 6] * 16) > 0.6
    independent = (np.random.default_rng(1).random((16, 30)) < 0.4).tolist()
    assert abs(probes.compute_miss_autocorrelation(independent)) < 0.1
    assert probes.compute_miss_autocorrelation([[False] * 30]) == 0


def test_saturation():
    assert probes.compute_saturation(np.array([[3.0, 1], [3, 1]])) == 1
    assert probes.compute_saturation(np.eye(4)) == 0.25
