"""The shipped agents, evaluated through the public API on seeds that tuning did not use."""

from statistics import mean, pstdev
from typing import Any

import gymnasium
import numpy as np

import keras_pong
from benchmarks.harness import Results, format_table, format_verdict
from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.settings import SimulatorSettings
from keras_pong.envs.simulator import opponents
from keras_pong.envs.simulator.simulator import Simulator

ATARI_AGENTS = ("dqn-atari", "pg-atari")
SEED = 5000
GAMES = 100
NOISE_EPISODES, NOISE_FRAMES = 20, 25_000  # the length of the paper's test: speed noise adds up
OPPONENTS = ("perfect", "fallible")
NOISES = {
    f"{name} noise {x:g}": dict.fromkeys(keys, x)
    for name, keys in {
        "direction": ["direction_noise"],
        "speed": ["speed_noise"],
        "direction and speed": ["direction_noise", "speed_noise"],
    }.items()
    for x in (0.5, 1, 2)
}
NO_NOISE = {"direction_noise": 0.0, "speed_noise": 0.0}


def run_benchmark(results: Results) -> None:
    for opponent in OPPONENTS:
        results.measure_once(opponent, _evaluate_against, opponent)
    for name, noise in NOISES.items():
        results.measure_once(name, _evaluate_with_noise, NO_NOISE | noise)
    for name in ATARI_AGENTS:
        results.measure_once(name, play_plain_atari, name)


def play_plain_atari(name: str) -> dict[str, Any]:
    agent, env, scores = keras_pong.load_agent(name), gymnasium.make("ALE/Pong-v5"), []
    for game in range(GAMES):
        frame, _ = env.reset(seed=SEED + game)
        agent.reset()
        score, is_done = 0.0, False
        while not is_done:
            frame, reward, terminated, truncated, _ = env.step(agent.act(frame))
            score, is_done = score + float(reward), terminated or truncated
        scores.append(score)
    return {"mean": mean(scores), "spread": pstdev(scores), "lowest": min(scores)}


def _evaluate_against(opponent: str) -> dict[str, Any]:
    evaluation = keras_pong.evaluate("dqn-sim", 1000, SEED, opponent=opponent, **NO_NOISE)
    return {"hit_rate": evaluation.hit_rate}


def _evaluate_with_noise(noise: dict[str, Any]) -> dict[str, Any]:
    evaluation = keras_pong.evaluate(
        "dqn-sim", NOISE_EPISODES, SEED, episode_frames=NOISE_FRAMES, **noise
    )
    return {
        "hit_rate": evaluation.hit_rate,
        "script": _compute_scripted_hit_rate(SimulatorSettings(**noise)),
    }


def _compute_scripted_hit_rate(settings: SimulatorSettings) -> float:
    """The paper's bot, playing the agent's paddle from the true state on every frame."""
    simulator = Simulator(NOISE_EPISODES, settings, np.random.default_rng(SEED))
    simulator.reset(np.ones(NOISE_EPISODES, bool))
    hits = 0
    for _ in range(NOISE_FRAMES):
        move = opponents.track_ball(simulator.state.agent_y, simulator.state.ball_y)
        hits += simulator.advance(np.select([move < 0, move > 0], [UP, DOWN], STAY)).hits.sum()
    return float(hits / (hits + simulator.state.opponent_score.sum()))


def format_results(results: Results) -> str:
    rows = []
    for name, r in results.values.items():
        if name in ATARI_AGENTS:
            measured = (
                f"{r['mean']:+.2f} (standard deviation {r['spread']:.1f}, lowest {r['lowest']:+g})"
            )
            test = f"{GAMES} games of plain `ALE/Pong-v5`"
            rows.append((f"`{name}`", test, measured, f"+20: {format_verdict(r['mean'] >= 20)}"))
        elif name in OPPONENTS:
            target = f"99.5%: {format_verdict(r['hit_rate'] >= 0.995)}"
            rows.append(("`dqn-sim`", f"{name} opponent", f"{r['hit_rate']:.2%}", target))
        else:
            verdict = format_verdict(r["hit_rate"] >= r["script"] - 0.03)
            target = f"script's {r['script']:.1%} less 3: {verdict}"
            rows.append(("`dqn-sim`", name, f"{r['hit_rate']:.1%}", target))
    return format_table(("Agent", "Test", "Score or hit rate", "Target"), rows)
