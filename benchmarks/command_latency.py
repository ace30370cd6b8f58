"""The wall time and memory of the commands that use a trained agent."""

import tempfile
from typing import Any

from benchmarks.harness import Results, format_table, time_command

COMMANDS = (
    "evaluate dqn-sim",
    "evaluate dqn-atari",
    "plot dqn-atari pg-atari --out curves.png",
    "record dqn-sim --panels --out rally.gif",
    "record dqn-atari --panels --out rally.gif",
    "record dqn-atari --seconds 120 --out rally.mp4",
    "inspect dqn-sim --out pictures",
    "inspect pg-atari --out pictures",
)


def run_benchmark(results: Results) -> None:
    for command in COMMANDS:
        results.measure_once(command, _time_subcommand, command)


def _time_subcommand(command: str) -> dict[str, Any]:
    arguments, _, out = command.partition(" --out ")
    with tempfile.TemporaryDirectory() as directory:
        output = ["--out", f"{directory}/{out}"] if out else []
        timing = time_command(["-m", "keras_pong", *arguments.split(), *output])
    return {"seconds": timing["seconds"], "peak_bytes": max(timing["memory"])}


def format_results(results: Results) -> str:
    rows = [
        (f"`keras-pong {command}`", f"{r['seconds']:.1f} s", f"{r['peak_bytes'] / 1e9:.2f} GB")
        for command, r in results.values.items()
    ]
    return format_table(("Command", "Time", "Peak memory"), rows)
