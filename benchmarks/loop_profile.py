"""A profile of the training loop, by phase.

The emulators run on other threads while the learner works, so the emulator's share here is only
the time that the loop spends waiting for them.
"""

import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.harness import Results, format_table
from keras_pong import DQNConfig, PGConfig
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.training import launch
from keras_pong.training.trainer import Trainer

SECONDS = 12
CONFIGS: dict[str, RunConfig] = {
    "DQN fast, Atari": DQNConfig(env="atari"),
    "PG fast, Atari": PGConfig(),
    "DQN fast, simulator": DQNConfig(),
    "PG fast, simulator": PGConfig(env="sim"),
    "DQN paper, simulator": DQNConfig(preset="paper"),
    "PG blog, Atari": PGConfig(preset="blog"),
}
PHASES = ("emulator", "preprocessing", "acting", "sampling", "updating", "other")


def run_benchmark(results: Results) -> None:
    for name, config in CONFIGS.items():
        results.measure_once(name, profile_in_new_process, config)


def profile_in_new_process(config: RunConfig) -> dict[str, Any]:
    """TensorFlow's thread count can be set only once in a process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_profile, config).result()


def _profile(config: RunConfig) -> dict[str, Any]:
    launch.start_backend_for(config)
    from keras_pong.training.model_builder import build_learner, build_model

    learner_class = get_learner_spec(config).load_class()
    learner = build_learner(config, learner_class, build_model(config, learner_class))
    trainer: Any = Trainer(config, learner)
    while trainer.learner.update_count < 5:  # past the warm-up and the tracing
        trainer.step()

    nanoseconds: Counter[str] = Counter()

    def instrument(owner: Any, method: str, phase: str, parent: str = "other") -> None:
        function = getattr(owner, method)

        def call_and_time(*arguments: Any) -> Any:
            start_time = time.perf_counter_ns()
            result = function(*arguments)
            elapsed = time.perf_counter_ns() - start_time
            nanoseconds[phase] += elapsed
            nanoseconds[parent] -= elapsed
            return result

        setattr(owner, method, call_and_time)

    for method in ("step_async", "step_wait"):
        instrument(trainer.env, method, "emulator")
    for method in ("preprocess", "preprocess_boxes"):
        instrument(trainer.env.preprocessor, method, "preprocessing", parent="emulator")
    instrument(trainer.learner, "act", "acting")
    instrument(trainer.learner, "learn", "sampling")
    instrument(trainer.learner, "update", "updating", parent="sampling")
    instrument(trainer, "step", "other", parent="nothing")

    first_step, start_time = trainer.learner.step_count, time.perf_counter()
    while (elapsed := time.perf_counter() - start_time) < SECONDS:
        trainer.step()
    total = sum(nanoseconds[phase] for phase in PHASES)
    rate = round((trainer.learner.step_count - first_step) / elapsed)
    return {"steps_per_second": rate} | {
        name: round(nanoseconds[name] / total, 3) for name in PHASES
    }


def format_results(results: Results) -> str:
    rows = [
        (name, f"{result['steps_per_second']:,}", *(f"{result[phase]:.0%}" for phase in PHASES))
        for name, result in results.values.items()
    ]
    return format_table(("Preset", "Steps/s", *(phase.capitalize() for phase in PHASES)), rows)
