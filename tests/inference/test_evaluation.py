"""Evaluation: which episodes are played, and how the result is described."""

import json
import shutil

import helpers
import numpy as np
import pytest

import keras_pong
from keras_pong import DQNConfig, PGConfig, PongError
from keras_pong.cli import main
from keras_pong.envs.atari.pong_spec import AtariPongSpec
from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.settings import EVALUATION_SETTINGS
from keras_pong.envs.simulator import opponents
from keras_pong.envs.simulator.spec import SimulatorSpec
from keras_pong.envs.spec import Episodes
from keras_pong.envs.vector_env import StepResult
from keras_pong.inference.evaluation import (
    Evaluation,
    TargetUnreachableError,
    evaluate_agent,
    get_evaluation_config,
)

CONFIG = DQNConfig(preset="paper", network="blog", height=20, width=24, resize="smooth")


class NoOpAgent:
    status = None

    def __init__(self, config=CONFIG):
        self.config = config

    def choose_actions(self, observations, rng):
        return np.full(len(observations), STAY)


class ScriptedEnv:
    """Atari Pong environments, each of which repeats one episode with the given points."""

    def __init__(self, episodes):
        self.episodes, self.time = episodes, 0

    def reset(self):
        return np.zeros((len(self.episodes), 1, 1), np.uint8)

    def step_async(self, actions):
        self.time += 1

    def step_wait(self):
        points = np.array([each[(self.time - 1) % len(each)] for each in self.episodes])
        is_over = np.array([self.time % len(each) == 0 for each in self.episodes])
        events = np.array([points > 0, points < 0])
        return StepResult(self.reset(), points, is_over, is_over, points, events)

    def close(self):
        pass


@pytest.fixture
def perfect_agent(monkeypatch):
    """Never misses, because it reads the ball's position from the simulator."""
    agent, make_vector_env, envs = NoOpAgent(), SimulatorSpec.make_vector_env, []

    def record_env(*arguments, **options):
        envs.append(make_vector_env(*arguments, **options))
        return envs[-1]

    def choose_actions(observations, rng):
        simulator = envs[-1].simulator
        assert simulator.frame_counts.max() < 2_000, "the evaluation does not end"
        moves = opponents.track_ball(simulator.state.agent_y, simulator.state.ball_y)
        return np.select([moves < 0, moves > 0], [UP, DOWN], STAY)

    monkeypatch.setattr(SimulatorSpec, "make_vector_env", record_env)
    agent.choose_actions = choose_actions
    return agent


def test_evaluation_ends_without_misses(perfect_agent):
    result = evaluate_agent(perfect_agent, 8)
    assert (result.hit_rate, result.mean_score) == (1, 0)
    assert set(result.episodes.events["hits"]) <= {6, 7}  # a rally takes 144 frames
    assert result.protocol == (
        "8 random serves (of 40, which training also uses), each played for 1,000 frames, "
        "perfect scripted opponent, greedy actions, seed 0"
    )


def test_match_ends_without_misses(perfect_agent, monkeypatch):
    assert get_evaluation_config(CONFIG, {"match": True}).episode_frames == 108_000
    monkeypatch.setattr("keras_pong.envs.simulator.spec.MATCH_FRAMES", 300)
    result = evaluate_agent(perfect_agent, 4, overrides={"match": True})
    assert (result.episodes.events["hits"].tolist(), result.scores.tolist()) == ([2] * 4, [0] * 4)
    assert "matches to 21 of at most 300 frames" in result.protocol


def test_seed_determines_serves():
    first, again, other = (
        evaluate_agent(NoOpAgent(), 40, seed, {"episode_frames": 120}).episodes.events
        for seed in (1, 1, 2)
    )
    assert first["hits"].tolist() == again["hits"].tolist() != other["hits"].tolist()
    assert (first["hits"] + first["points_lost"]).tolist() == [1] * 40


def test_episodes_beyond_one_batch_are_played():
    assert len(evaluate_agent(NoOpAgent(), 257, 0, {"episode_frames": 2}).scores) == 257


def test_each_env_counts_one_whole_episode(monkeypatch):
    env = ScriptedEnv([[-1] * length for length in (1, 2, 5)])
    monkeypatch.setattr(AtariPongSpec, "make_vector_env", lambda *_, **__: env)
    result = evaluate_agent(NoOpAgent(DQNConfig(preset="paper", env="atari")), 3)
    assert result.scores.tolist() == [-1, -2, -5]
    assert "3 games of Atari Pong, sticky actions 0.25, frame skip 4" in result.protocol


LOSES_TWO, LONG_RALLY = [-1, -1] + [1] * 21, [0] * 1_001 + [1] * 21


@pytest.mark.parametrize(
    ("points", "sticky_actions", "target", "abandoned_step"),
    [
        (LOSES_TWO, 0, 19, None),
        (LOSES_TWO, 0, 19.5, 2),
        (LOSES_TWO, 0, None, None),
        (LONG_RALLY, 0, 19, 1_001),
        (LONG_RALLY, 0.25, 19, None),
        (LONG_RALLY, 0, None, None),
        (([0] * 600 + [1]) * 3, 0, 19, None),
    ],
)
def test_unreachable_target_abandons_evaluation(
    monkeypatch, points, sticky_actions, target, abandoned_step
):
    env = ScriptedEnv([points, points])
    agent = NoOpAgent(DQNConfig(env="atari", sticky_actions=sticky_actions))
    monkeypatch.setattr(AtariPongSpec, "make_vector_env", lambda *_, **__: env)
    if abandoned_step:
        with pytest.raises(TargetUnreachableError):
            evaluate_agent(agent, 2, target=target)
    else:
        assert evaluate_agent(agent, 2, target=target).mean_score == sum(points)
    assert env.time == (abandoned_step or len(points))


@pytest.mark.slow
def test_each_deterministic_start_is_played_once(monkeypatch):
    make_vector_env, start_frames = AtariPongSpec.make_vector_env, []

    def record_starts(*arguments, **options):
        env = make_vector_env(*arguments, **options)
        env.reset()
        for group in env.groups:
            group.send(np.zeros(1, int))
            start_frames.append(group.recv()[-1]["episode_frame_number"].item())
        env.close()
        return ScriptedEnv([[1]] * len(env.groups))

    monkeypatch.setattr(AtariPongSpec, "make_vector_env", record_starts)
    agent = NoOpAgent(DQNConfig(env="atari"))
    result = evaluate_agent(agent, 100, overrides={"sticky_actions": 0})
    assert len(result.scores) == len(start_frames) == len(set(start_frames)) == 30
    assert "30 of the only 30 starts (all seen in training), each played once" in result.protocol


def test_sampling_policy_repeats_whole_sets_of_starts(monkeypatch):
    env_counts = []

    def make_env(spec, preprocessor, seed, env_count, **options):
        env_counts.append(env_count)
        return ScriptedEnv([[1]] * env_count)

    monkeypatch.setattr(AtariPongSpec, "make_vector_env", make_env)
    result = evaluate_agent(NoOpAgent(PGConfig(sticky_actions=0, greedy=False)), 45)
    assert env_counts == [30, 15]
    assert "30 of the only 30 starts (all seen in training), repeated" in result.protocol


def test_protocol_describes_overrides():
    overrides = {"opponent": "fallible", "speed_noise": 2, "episode_frames": 5}
    result = evaluate_agent(NoOpAgent(), 1, 0, overrides)
    assert "5 frames, fallible scripted opponent, speed noise 2" in result.protocol


def test_protocol_lists_every_differing_setting():
    expected = {
        "sticky_actions": (0.5, "sticky actions 0.5 (trained with 0)"),
        "opponent": ("mixed", "opponent mixed (trained with perfect)"),
        "direction_noise": (1, "direction noise 1 (trained with 0)"),
        "speed_noise": (1, "speed noise 1 (trained with 0)"),
        "obstacles": (2, "obstacles 2 (trained with 0)"),
        "headers": (True, "headers on (trained with off)"),
        "background": ("white", "background white (trained with black)"),
        "hit_reward": ("none", "hit reward none (trained with every-frame)"),
        "match": (True, "match on (trained with off)"),
        "episode_frames": (3, "played for 3 frames"),
    }
    assert expected.keys() == set(EVALUATION_SETTINGS)
    for name, (value, text) in expected.items():
        overrides = {"episode_frames": 2, name: value}
        assert text in evaluate_agent(NoOpAgent(), 1, 0, overrides).protocol


def test_network_settings_cannot_be_overridden():
    with pytest.raises(PongError, match="'height' is not one of the game settings"):
        evaluate_agent(NoOpAgent(), 1, 0, {"height": 30})


def make_evaluation(config, rewards, **events):
    events = {name: np.array(counts) for name, counts in events.items()}
    scores = events["points_won"] - events["points_lost"]
    episodes = Episodes(scores, np.array(rewards), events)
    return Evaluation(config.env_spec, episodes, "two episodes", "seed 0")


def test_atari_summary_has_scores():
    result = make_evaluation(PGConfig(), [10, -6], points_won=[21, 15], points_lost=[11, 21])
    summary = result.summary()
    assert (result.primary_metric, summary["std_score"], summary["scores"]) == (2, 8, [10, -6])
    assert "hit_rate" not in summary
    assert str(result) == (
        "Mean score +2.0 (standard deviation 8.0, from -6 to +10); 53% of points won\n"
        "Protocol: two episodes, seed 0"
    )


def test_hit_rate_pools_all_episodes():
    result = make_evaluation(CONFIG, [9, 0], points_won=[0, 0], points_lost=[0, 2], hits=[6, 2])
    summary = result.summary()
    assert result.primary_metric == 0.8
    assert (summary["std_hit_rate"], summary["mean_reward"]) == (0.25, 4.5)
    assert str(result).startswith("Hit rate 80.00% (8 hits, 2 misses")


def test_no_hit_rate_without_balls(capsys):
    command = ["evaluate", "dqn-sim", "--episode-frames", "10"]
    assert main(command) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "No hit rate: no ball reached the agent within the 10 episode frames"
    assert lines[2] == "Model: model.keras from step 6,000,128; the run is finished"
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hit_rate"] is None


@pytest.mark.slow
def test_score_names_model_step_and_run_state(tmp_path):
    run, killed = tmp_path / "run", tmp_path / "killed"
    ignore_lock = shutil.ignore_patterns(".lock")
    copy_run = helpers.AtStep(8, lambda: shutil.copytree(run, killed, ignore=ignore_lock))
    helpers.train_run(helpers.make_dqn_config(), run, copy_run, helpers.AtStep(12))
    untrained, interrupted = (keras_pong.evaluate(path, 1) for path in (killed, run))
    assert str(untrained).endswith(
        "Model: model.keras from step 0, before any training; the run is unfinished (it is still "
        "training, or was killed)"
    )
    summary = interrupted.summary()
    assert (summary["model_step"], summary["run_state"]) == (16, "interrupted")


@pytest.mark.slow
@pytest.mark.parametrize("config_class", [DQNConfig, PGConfig])
def test_json_has_mean_return_on_cartpole(config_class, tmp_path, capsys):
    helpers.train_run(config_class(**helpers.CARTPOLE | {"steps": 4}), tmp_path)
    assert main(["evaluate", str(tmp_path), "--episodes", "5", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    # An untrained network always pushes left, and the pole falls after 8 to 11 steps.
    assert len(summary["scores"]) == 5 and set(summary["scores"]) <= {8, 9, 10, 11}
    assert summary["mean_score"] == np.mean(summary["scores"])
    assert summary["protocol"].startswith("5 episodes of CartPole-v1, at most 500 steps")
    assert "hit_rate" not in summary
