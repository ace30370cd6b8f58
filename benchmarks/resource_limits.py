"""The other targets: the faithful presets' speed, the simulator's, memory, and start-up."""

import tempfile
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness import Results, format_table, format_verdict, time_command, time_vector_env
from keras_pong import DQNConfig
from keras_pong.storage.run_directory import RunDirectory

PAPER = "train_dqn.py --preset paper --steps 4000 --log-every 1500"
BLOG = "train_pg.py --preset blog --steps 30000"
# A warm-up of 200,000 frames fills the replay buffer without the hours of updates.
PAPER_FULL = "train_dqn.py --preset paper --steps 201000 --warmup-steps 200000"
LONG = f"train_dqn.py --steps {10 * DQNConfig().steps}"
RATES = {
    PAPER: ("`paper` preset, one frame a step", 200),
    BLOG: ("`blog` preset", 2_000),
    "simulator": ("Simulator on one core: 128 games, drawing the paper's frames", 200_000),
}
FAST_COMMANDS = {"train_dqn.py --help": 0, "train_pg.py --gamma 2": 2}  # with their exit statuses


def run_benchmark(results: Results) -> None:
    results.measure_once("simulator", time_vector_env, DQNConfig(preset="paper"), 128, 3000)
    for command, status in FAST_COMMANDS.items():
        results.measure_once(command, _time_response, command, status)
    for command in (LONG, PAPER, BLOG, PAPER_FULL):
        results.measure_once(command, _time_training, command)


def _time_training(command: str) -> dict[str, Any]:
    """Steps per second after the first row, so that start-up and warm-up are left out."""
    with tempfile.TemporaryDirectory() as out:
        timing = time_command([*command.split(), "--evaluation-episodes", "0", "--out", out])
        first, *_, last = RunDirectory(out).read_rows()
    rate = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
    fifths = [int(part.max()) for part in np.array_split(np.array(timing["memory"]), 5)]
    return (
        {"steps_per_second": round(rate)} if command in RATES else {"peak_bytes_by_fifth": fifths}
    )


def _time_response(command: str, status: int) -> dict[str, Any]:
    return {"seconds": median(time_command(command.split(), status)["seconds"] for _ in range(5))}


def format_results(results: Results) -> str:
    rows = []
    for name, result in results.values.items():
        subject, measured, target, met = _describe_result(name, result)
        rows.append((subject, measured, f"{target}: {format_verdict(met)}"))
    return format_table(("What", "Measured", "Target"), rows)


def _describe_result(name: str, result: dict[str, Any]) -> tuple[str, str, str, bool]:
    if name in RATES:
        subject, min_rate = RATES[name]
        rate = result["steps_per_second"]
        return subject, f"{rate:,} steps/s", f"{min_rate:,}", rate >= min_rate
    if name in FAST_COMMANDS:
        return f"`{name}`", f"{result['seconds']:.2f} s", "1 s", result["seconds"] < 1
    peaks = np.array(result["peak_bytes_by_fifth"]) / 1e9
    if name == PAPER_FULL:
        subject = "Peak memory, `paper` with a full replay"
        return subject, f"{peaks.max():.2f} GB", "2 GB", peaks.max() < 2
    measured = ", ".join(f"{peak:.3f}" for peak in peaks) + " GB"
    target = "the last within 2% of the second"
    return f"Peak memory in each fifth of `{name}`", measured, target, peaks[-1] < 1.02 * peaks[1]
