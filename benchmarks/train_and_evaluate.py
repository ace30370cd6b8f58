"""Timing one training command, and evaluating its saved agent in a separate process."""

import json
import subprocess
import sys
import tempfile
from typing import Any

from benchmarks.harness import ROOT, time_command
from keras_pong.storage.run_directory import RunDirectory

EVALUATION_SEED = 2000


def train_and_evaluate(command: str, episode_count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        timing = time_command([*command.split(), "--out", out])
        directory = RunDirectory(out)
        flags = ["--episodes", str(episode_count), "--seed", str(EVALUATION_SEED), "--json"]
        flags += ["--backend", directory.read_config().backend]
        arguments = [sys.executable, "-m", "keras_pong", "evaluate", out, *flags]
        output = subprocess.run(arguments, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        summary, rows = json.loads(output), directory.read_rows()
    return {
        "seconds": timing["seconds"],
        "steps": summary["model_step"],
        "score": summary["mean_score"],
        "std_score": summary["std_score"],
        "protocol": summary["protocol"],
        "first_training_score": next((row["score"] for row in rows if "score" in row), None),
    }
