"""The speed of the large networks with --backend jax on a GPU. It is skipped without one."""

import shutil
import subprocess
import sys
import tempfile
from typing import Any

from benchmarks.harness import Results, format_table, format_verdict, time_command
from keras_pong.storage.run_directory import RunDirectory

TARGETS = {  # steps per second
    "train_dqn.py --preset paper --steps 10000": 1_000,
    "train_dqn.py --env atari --network nature --height 84 --width 84 --steps 150000": None,
}


def run_benchmark(results: Results) -> None:
    if shutil.which("nvidia-smi") is None:
        print("Skipping gpu: nvidia-smi was not found", file=sys.stderr)
        return
    for command in TARGETS:
        results.measure_once(command, _time_training, command)


def _time_training(command: str) -> dict[str, Any]:
    """Steps per second after the second row, so that warm-up and compilation are excluded."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--backend", "jax", "--evaluation-episodes", "0", "--out", out]
        time_command([*command.split(), *flags])
        _, first, *_, last = RunDirectory(out).read_rows()
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return {
        "steps_per_second": round(
            (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
        ),
        "gpu": subprocess.check_output(query, text=True).strip(),
    }


def format_results(results: Results) -> str:
    rows = []
    for command, run in results.values.items():
        rate, minimum = run["steps_per_second"], TARGETS[command]
        target = f"{minimum:,}: {format_verdict(rate >= minimum)}" if minimum else ""
        rows.append((f"`{command} --backend jax`", run["gpu"], f"{rate:,}", target))
    return format_table(("Command", "GPU", "Steps/s", "Target"), rows)
