"""The benchmark harness: timing a command, storing results, and formatting tables."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import ale_py
import numpy as np
import psutil

from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import files
from keras_pong.studies.records import describe_hardware

ROOT = Path(__file__).parents[1]


class Results:
    """A JSON file of named results, each saved as it comes, so that measuring can be resumed."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self.values: dict[str, Any] = json.loads(files.read_text(path)) if path.exists() else {}

    def measure_once(
        self, name: str, measure: Callable[..., dict[str, Any]], *arguments: Any
    ) -> None:
        if name not in self.values:
            print(f"Measuring {name}", file=sys.stderr, flush=True)
            result = measure(*arguments) | {"machine": describe_hardware()}
            with self._lock:
                self.values[name] = result
                self.path.parent.mkdir(parents=True, exist_ok=True)
                files.write_text(self.path, json.dumps(self.values, indent=1) + "\n")


def measure_unit_seconds(frames: int = 50_000) -> float:
    """One unit: the time that the bare emulator takes for a million frames on one core."""
    emulator = ale_py.ALEInterface()
    emulator.loadROM(ale_py.roms.get_rom_path("pong"))  # type: ignore[call-overload, arg-type]
    start_time = time.perf_counter()
    for _ in range(frames):
        emulator.act(0)
        if emulator.game_over():
            emulator.reset_game()
    return (time.perf_counter() - start_time) * 1e6 / frames


def time_command(arguments: Sequence[str], expected_status: int = 0) -> dict[str, Any]:
    """Run Python with these arguments. Return its wall time and its memory, ten times a second."""
    start_time, memory = time.perf_counter(), [0]
    null = subprocess.DEVNULL
    process = psutil.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        stdout=null,
        stderr=null if expected_status else None,
    )
    while True:
        try:
            exit_status = process.wait(timeout=0.1)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                memory.append(process.memory_info().rss)
    if exit_status != expected_status:
        raise RuntimeError(f"{' '.join(arguments)} ended with status {exit_status}")
    return {"seconds": round(time.perf_counter() - start_time, 2), "memory": memory}


def time_vector_env(config: RunConfig, env_count: int, step_count: int) -> dict[str, Any]:
    """Steps per second of the environments and their preprocessing alone, with random actions."""
    seed = np.random.SeedSequence(0)
    all_actions = np.random.default_rng(0).integers(3, size=(step_count, env_count))
    with closing(
        config.env_spec.make_vector_env(config.make_preprocessor(), seed, env_count)
    ) as env:
        env.reset()
        start_time = time.perf_counter()
        for actions in all_actions:
            env.step_async(actions)
            env.step_wait()
        return {"steps_per_second": round(all_actions.size / (time.perf_counter() - start_time))}


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def format_verdict(met: bool) -> str:
    return "met" if met else "**missed**"
