"""Stable-Baselines3 beside keras-pong. It lives in an environment of its own:

python -m venv .venv-sb3
.venv-sb3/bin/pip install stable-baselines3 ale-py opencv-python-headless pydantic psutil \
    filelock zstandard threadpoolctl
SB3_PYTHON=.venv-sb3/bin/python python -m benchmarks peers --results my-results
"""

import json
import os
import subprocess
import sys
from statistics import median
from typing import Any

from benchmarks.harness import ROOT, Results, format_table, format_verdict, time_vector_env
from benchmarks.loop_profile import profile_in_new_process
from keras_pong import DQNConfig, PGConfig
from keras_pong.learners.run_config import RunConfig

CONFIGS: dict[str, RunConfig] = {
    "dqn": DQNConfig(env="atari", sticky_actions=0),
    "ppo": PGConfig(sticky_actions=0),
}
# The peer's best result counts: environments in one process or many, and one thread or two.
PEER_OPTIONS = [
    (vector_env, threads) for vector_env in ("dummy", "subprocess") for threads in ("1", "2")
]
ROUND_COUNT = 3  # interleaved measurements of both programs, because CPU speed drifts
# Where the Zoo's published training score first averages +18, without sticky actions.
PUBLISHED_STEPS = {"dqn": 1_220_000, "ppo": 2_140_000}


def run_benchmark(results: Results) -> None:
    results.measure_once("emulators", time_vector_env, CONFIGS["dqn"], CONFIGS["dqn"].games, 600)
    for learner, config in CONFIGS.items():
        names = {options: " ".join(("equal", learner, *options)) for options in PEER_OPTIONS}
        for options, name in names.items():
            results.measure_once(name, _run_peer, "equal", learner, *options)
        best = max(names, key=lambda options: _get_rate(results, names[options]))
        for index in range(ROUND_COUNT):
            results.measure_once(f"ours {learner} {index}", profile_in_new_process, config)
            results.measure_once(f"peer {learner} {index}", _run_peer, "equal", learner, *best)
        results.measure_once(f"zoo {learner}", _run_peer, "zoo", learner, "dummy", "2")


def _run_peer(*arguments: str) -> dict[str, Any]:
    python = os.environ.get("SB3_PYTHON") or sys.exit(f"SB3_PYTHON is not set. {__doc__}")
    command = [os.path.abspath(python), "-m", "benchmarks.sb3", *arguments]  # noqa: PTH100
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(output.stdout.splitlines()[-1])


def _get_rate(results: Results, name: str) -> int:
    return results.values[name]["steps_per_second"]


def format_results(results: Results) -> str:
    rows = []
    for learner, steps in PUBLISHED_STEPS.items():
        ours, peers = (
            [_get_rate(results, f"{program} {learner} {index}") for index in range(ROUND_COUNT)]
            for program in ("ours", "peer")
        )
        ratios = [our_rate / peer_rate for our_rate, peer_rate in zip(ours, peers, strict=True)]
        zoo = _get_rate(results, f"zoo {learner}")
        rows.append(
            (
                learner.upper(),
                f"{median(ours):,}",
                f"{median(peers):,}",
                ", ".join(f"{ratio:.2f}" for ratio in ratios),
                f"{median(ratios):.2f}x; target 2x: {format_verdict(median(ratios) >= 2)}",
                f"{zoo:,}",
                f"{steps / zoo / 3600:.1f} h for {steps / 1e6:.2f}M steps",
            )
        )
    header = (
        *("Peer", "Our steps/s", "Its steps/s, equal work", "Ratios", "Median ratio"),
        *("Its steps/s, Zoo settings", "Its time to +18 (a projection)"),
    )
    emulator_rate = _get_rate(results, "emulators")
    return f"{format_table(header, rows)}\n\nThe emulators alone make {emulator_rate:,} steps/s."
