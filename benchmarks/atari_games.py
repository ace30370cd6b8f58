"""`fast` on Atari games other than Pong, for its whole budget.

Scores do not depend on speed, so runs share the machine: one for each core.
KERAS_BACKEND=jax trains them with --backend jax, which uses a GPU if there is one.
"""

import os
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Results, format_table, format_verdict
from benchmarks.train_and_evaluate import train_and_evaluate
from keras_pong import system

EPISODE_COUNT = 30
BREAKOUT_TARGET = 32  # the human tester of Mnih et al. (2015) scored 31.8
COMMANDS = (  # tuning used only Breakout, with seeds below 200
    "train_dqn.py --env ALE/Breakout-v5 --seed 201",
    "train_dqn.py --env ALE/Breakout-v5 --seed 202",
    "train_dqn.py --env ALE/Qbert-v5 --seed 201",
    "train_pg.py --env ALE/SpaceInvaders-v5 --seed 201",
)


def run_benchmark(results: Results) -> None:
    backend = os.environ.get("KERAS_BACKEND", "tensorflow")
    flags = f" --backend {backend} --evaluation-episodes 0 --save-seconds 600"

    def measure(command: str) -> None:
        results.measure_once(command, train_and_evaluate, command + flags, EPISODE_COUNT)

    with ThreadPoolExecutor(system.get_core_count()) as pool:
        list(pool.map(measure, COMMANDS))


def format_results(results: Results) -> str:
    rows = []
    for command in filter(results.values.__contains__, COMMANDS):
        run, target = results.values[command], ""
        if command.startswith("train_dqn.py --env ALE/Breakout"):
            target = f"{BREAKOUT_TARGET}: {format_verdict(run['score'] >= BREAKOUT_TARGET)}"
        score = f"{run['score']:.1f} ({run['std_score']:.1f})"
        rows.append((f"`{command}`", f"{run['first_training_score']:.1f}", score, target))
    header = "Command", "First training score", "Score (standard deviation)", "Target"
    return format_table(header, rows)
