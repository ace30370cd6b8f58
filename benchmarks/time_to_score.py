"""From the command to a winning agent: the whole command's time, and the saved agent's score."""

import math
import shutil
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import keras_pong
from benchmarks.harness import (
    ROOT,
    Results,
    format_table,
    format_verdict,
    measure_unit_seconds,
    time_command,
)
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies.hashes import compute_source_hashes
from keras_pong.studies.plan import Plan
from keras_pong.studies.study_file import load_study

STORE = ROOT / "runs" / "benchmarks"
SEEDS = (201, 202, 203, 204, 205)  # tuning used seeds below 200
EVALUATION_SEED = 2000
EPISODE_FACTOR = 3  # times the default: 30 Atari games, or 300 serves


class Target(NamedTuple):
    """`min_score` and `max_time` bound the medians, and the next two bound every seed."""

    command: str
    min_score: float
    max_time: float
    unit: str
    min_seed_score: float = 0
    max_seed_time: float = math.inf
    seed_count: int = len(SEEDS)


_PLAIN = partial(Target, min_score=18, max_time=1.5, unit="units", max_seed_time=3)
_STICKY = partial(Target, min_score=18, max_time=7, unit="units", min_seed_score=16, seed_count=3)
TARGETS = {
    "dqn-sim": Target("train_dqn.py", 0.99, 60, "seconds"),
    "pg-sim": Target("train_pg.py --env sim", 0.99, 60, "seconds"),
    "pg-plain": _PLAIN("train_pg.py --sticky-actions 0"),
    "dqn-plain": _PLAIN("train_dqn.py --env atari --sticky-actions 0"),
    "dqn-sticky": _STICKY("train_dqn.py --env atari"),
    "pg-sticky": _STICKY("train_pg.py"),
}


def run_benchmark(results: Results) -> None:
    for name, target in TARGETS.items():
        for seed in SEEDS[: target.seed_count]:
            results.measure_once(f"{name}-{seed}", _train_and_score, name, seed)


def get_run_directory(name: str, seed: int) -> RunDirectory:
    """An Atari run is named by its study's key, so that `study --store` need not train it again."""
    arm, protocol = name.split("-")
    if protocol == "sim":
        return RunDirectory(STORE / f"{name}-{seed}")
    plan = Plan(load_study(f"atari-{protocol}"), STORE, compute_source_hashes())
    return RunDirectory(STORE / plan.jobs[arm, seed].key)


def _train_and_score(name: str, seed: int) -> dict[str, Any]:
    directory = get_run_directory(name, seed)
    shutil.rmtree(directory.path, ignore_errors=True)  # an earlier measurement's
    unit_before = measure_unit_seconds()
    flags = ["--seed", str(seed), "--out", str(directory.path)]
    timing = time_command([*TARGETS[name].command.split(), *flags])
    unit = (unit_before + measure_unit_seconds()) / 2
    agent = keras_pong.load_agent(directory.path)
    episodes = EPISODE_FACTOR * agent.env_spec.default_episode_count
    result = {
        "seconds": timing["seconds"],
        "units": round(timing["seconds"] / unit, 3),
        "steps": directory.read_result()["steps"],
        "peak_bytes": max(timing["memory"]),
        "score": keras_pong.evaluate(agent, episodes, EVALUATION_SEED).primary_metric,
    }
    if agent.env_spec.start_count:
        sticky = keras_pong.evaluate(agent, episodes, EVALUATION_SEED, sticky_actions=0.25)
        result["sticky_score"] = sticky.primary_metric
    return result


def format_results(results: Results) -> str:
    summary: list[tuple[str, ...]] = []
    details = []
    for name, target in TARGETS.items():
        runs = [
            results.values[key] for seed in SEEDS if (key := f"{name}-{seed}") in results.values
        ]
        if not runs:
            summary.append((f"`{target.command}`", "not measured", "", "", "", ""))
            continue
        format_score = ("{:.1%}" if target.min_score < 1 else "{:+.1f}").format
        medians = {key: median(run[key] for run in runs) for key in runs[0] if key != "machine"}
        met = medians["score"] >= target.min_score and medians[target.unit] <= target.max_time
        met &= min(run["score"] for run in runs) >= target.min_seed_score
        met &= max(run[target.unit] for run in runs) <= target.max_seed_time
        status = format_verdict(met)
        if len(runs) < target.seed_count:
            status = f"only {len(runs)} of {target.seed_count} seeds run"
        summary.append(
            (
                f"`{target.command}`",
                format_score(medians["score"]),
                f"{medians['steps'] / 1000:,.0f}k",
                f"{medians['seconds']:.0f} s, {medians['units']:.2f} units",
                f"{max(run['peak_bytes'] for run in runs) / 1e9:.2f} GB",
                f"{format_score(target.min_score)} in {target.max_time:g} {target.unit}: {status}",
            )
        )
        details.append(
            (
                f"`{target.command}`",
                ", ".join(format_score(run["score"]) for run in runs),
                ", ".join(f"{run['seconds']:.0f}" for run in runs),
                ", ".join(f"{run['units']:.2f}" for run in runs),
                ", ".join(f"{run['steps'] / 1000:.0f}k" for run in runs),
                ", ".join(
                    format_score(run["sticky_score"]) for run in runs if "sticky_score" in run
                ),
            )
        )
    header = f"Seeds {SEEDS[0]} to {SEEDS[-1]}", "Scores", "Seconds", "Units", "Steps"
    return "\n\n".join(
        [
            format_table(("Command", "Score", "Steps", "Time", "Peak memory", "Target"), summary),
            format_table((*header, "Scores with sticky actions"), details),
        ]
    )
