"""What each fast path of the TensorFlow backend gains on `train_dqn.py`.

A machine's speed can drift by more than these gains between two commands. So one process trains a
default run for each variant, and switches between them every few steps.
"""

import tempfile
import time
from contextlib import nullcontext
from typing import Any
from unittest import mock

from benchmarks.harness import Results, format_table, format_verdict, time_command
from keras_pong import DQNConfig, backend
from keras_pong.training.trainer import Trainer

MIN_GAIN = 0.1
STEPS_PER_TURN = 25  # of the vector environment
VARIANTS = {
    "public-call": "`make_direct_call`, by the concrete function's own call",
    "keras-adam": "`FusedAdam`, by `keras.optimizers.Adam`",
}


def run_benchmark(results: Results) -> None:
    results.measure_once("overhead", _time_overhead)
    results.measure_once("loops", _time_loops)


def _time_overhead() -> dict[str, Any]:
    """The command without its loop: imports, the evaluation, the save and the figure."""
    with tempfile.TemporaryDirectory() as out:
        return {"seconds": time_command(["train_dqn.py", "--steps", "1", "--out", out])["seconds"]}


def _time_loops() -> dict[str, Any]:
    backend.start_backend()
    import keras

    from keras_pong import DQN
    from keras_pong.training.model_builder import build_learner, build_model

    module, config = backend.startup.get_implementation(), DQNConfig()
    patches: dict[str, Any] = {
        "none": nullcontext(),
        "public-call": mock.patch.object(module, "make_direct_call", lambda graph, _: graph),
        "keras-adam": mock.patch.object(module, "Adam", keras.optimizers.Adam),
    }
    trainers, seconds = {}, dict.fromkeys(patches, 0.0)
    for variant, patch in patches.items():
        with patch:
            trainers[variant] = Trainer(
                config, build_learner(config, DQN, build_model(config, DQN))
            )
    while trainers["none"].step_count < config.steps:
        for variant, patch in patches.items():
            with patch:  # graphs are traced at their first call
                start_time = time.perf_counter()
                for _ in range(STEPS_PER_TURN):
                    trainers[variant].step()
                seconds[variant] += time.perf_counter() - start_time
    return {variant: round(total, 2) for variant, total in seconds.items()}


def format_results(results: Results) -> str:
    loops, overhead = results.values["loops"], results.values["overhead"]["seconds"]
    rows = [("Nothing", f"{loops['none']:.1f} s", "")]
    for variant, label in VARIANTS.items():
        gain = (loops[variant] - loops["none"]) / (loops["none"] + overhead)
        text = f"{gain:+.0%}"
        if variant == "public-call":  # the one path that uses TensorFlow's private API
            text += f"; target {MIN_GAIN:.0%}: {format_verdict(gain >= MIN_GAIN)}"
        rows.append((label, f"{loops[variant]:.1f} s", text))
    return format_table(
        ("Replaced", "Training loop", f"Extra time, with {overhead:.0f} s outside the loop"), rows
    )
