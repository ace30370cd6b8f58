"""Each feature's time, by command and by API, on a small and a large input, against a baseline.

An API call is timed in a process that has already imported Keras and trained once.
"""

import io
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import keras_pong
from benchmarks.harness import Results, format_table, time_command
from keras_pong.config.settings import format_flag
from keras_pong.recording.recorder import RecordSettings, record_video
from keras_pong.storage import metrics_file
from keras_pong.storage.run_directory import RunDirectory

ACTION_COUNT = 200
SMALL_RUN = "CartPole"
_SHORT_RUN = {"evaluation_episodes": 0, "replay_size": 2_000, "warmup_steps": 100}
RUN_SETTINGS: dict[str, dict[str, Any]] = {
    SMALL_RUN: {**_SHORT_RUN, "env": "CartPole-v1", "steps": 640},
    "Atari, `nature` at 84 x 84": {
        **_SHORT_RUN,
        **{"env": "atari", "network": "nature", "height": 84, "width": 84},
        **{"steps": 200, "games": 2, "batch_size": 32, "train_every": 32},
    },
}
ROW_COUNTS = (100, 50_000)
GRID_SIZES = (2, 16)  # values of each of two settings
SCALES = (2, 4)
LEARNER = "examples/custom_learner.py:DoubleDQN"
OUT = "{out}"  # replaced by a new path
_MODULE = ("-m", "keras_pong")


class Case(NamedTuple):
    """One piece of work, as an API call and as Python's arguments. Each gets an output path."""

    call: Callable[[Path], Any]
    arguments: tuple[str, ...] = ()  # empty if it is not timed as a command
    suffix: str = ""


class Comparison(NamedTuple):
    feature: str
    input_name: str
    case: Case
    baseline_name: str
    baseline: Case


def run_benchmark(results: Results) -> None:
    with tempfile.TemporaryDirectory() as directory:
        results.measure_once("features", _measure_features, Path(directory))


def format_results(results: Results) -> str:
    def format_ratio(row: dict[str, Any], interface: str) -> str:
        if interface not in row["case"]:
            return ""
        seconds, baseline = (row[name][interface]["seconds"] for name in ("case", "baseline"))
        return f"{seconds:.2f} s, {seconds / baseline:.1f}x"

    rows = [
        (*row["names"], format_ratio(row, "command"), format_ratio(row, "api"))
        for row in results.values["features"]["rows"]
    ]
    return format_table(("Feature", "Input", "Baseline", "Command", "API"), rows)


def _measure_features(directory: Path) -> dict[str, Any]:
    runs = {
        name: keras_pong.train(keras_pong.DQNConfig(**settings), directory / f"run-{index}").folder
        for index, (name, settings) in enumerate(RUN_SETTINGS.items())
    }
    comparisons = [
        *(each for name, run in runs.items() for each in _compare_exports(name, run)),
        *(each for name, run in runs.items() for each in _compare_training(name, run)),
        *_compare_plots(runs[SMALL_RUN], directory),
        *_compare_recordings(),
        *_compare_studies(directory),
    ]
    cases = dict.fromkeys(case for each in comparisons for case in (each.baseline, each.case))
    timings = {
        case: _time_case(case, directory / f"output-{index}") for index, case in enumerate(cases)
    }
    rows = [
        {
            "names": [each.feature, each.input_name, each.baseline_name],
            "case": timings[each.case],
            "baseline": timings[each.baseline],
        }
        for each in comparisons
    ]
    return {"rows": rows}


def _time_case(case: Case, output_directory: Path) -> dict[str, Any]:
    output_directory.mkdir()
    with redirect_stdout(io.StringIO()):
        timings = {"api": _time_call(case.call, output_directory / f"api{case.suffix}")}
    if case.arguments:
        out = str(output_directory / f"command{case.suffix}")
        arguments = [out if word == OUT else word for word in case.arguments]
        timings["command"] = _time_call(time_command, arguments)
    return timings


def _time_call(function: Callable[[Any], Any], argument: Any) -> dict[str, float]:
    start_time, start_cpu_time = time.perf_counter(), sum(os.times()[:4])
    function(argument)
    seconds, cpu_seconds = time.perf_counter() - start_time, sum(os.times()[:4]) - start_cpu_time
    return {"seconds": round(seconds, 4), "cpu_seconds": round(cpu_seconds, 2)}


def _compare_exports(name: str, run: Path) -> Iterator[Comparison]:
    program = "import sys, keras_pong; keras_pong.load_agent(sys.argv[1])"
    load = Case(lambda _: keras_pong.load_agent(run), ("-c", program, str(run)))
    arguments = (*_MODULE, "export", str(run), "--out", OUT)
    export = Case(partial(keras_pong.export, run), arguments, ".keras")
    yield Comparison("`export`", name, export, "`load_agent`", load)

    agent = keras_pong.load_agent(run)
    policy = keras_pong.export(agent)
    with agent.make_env() as env:
        observation, _ = env.reset(seed=0)
    history = np.array([[observation] * policy.input_shape[1]])
    predict = _repeat_action(policy.predict_on_batch, history)
    act = _repeat_action(agent.act, observation)
    yield Comparison(f"{ACTION_COUNT} actions of an export", name, predict, "`Agent.act`", act)


def _repeat_action(act: Callable[[np.ndarray], Any], observation: np.ndarray) -> Case:
    act(observation)  # compiles it
    return Case(lambda _: [act(observation) for _ in range(ACTION_COUNT)])


def _compare_training(name: str, run: Path) -> Iterator[Comparison]:
    """A command adds the same start-up to any input, so only the small run has one."""
    from examples.custom_learner import DoubleDQN

    config = keras_pong.DQNConfig(**RUN_SETTINGS[name], double=True)  # as `DoubleDQN` is
    flags = [f"{format_flag(key)}={value}" for key, value in RUN_SETTINGS[name].items()]

    def make_case(*extra_flags: str, **options: Any) -> Case:
        arguments = ("train_dqn.py", *flags, "--double", *extra_flags, "--out", OUT)
        call = partial(keras_pong.train, config, **options)
        return Case(call, arguments if name == SMALL_RUN else ())

    baseline, input_name = make_case(), f"{name}, {config.steps:,} steps"
    for feature, case in (
        ("`--init-from`", make_case("--init-from", str(run), init_from=run)),
        ("`--eager`", make_case("--eager", eager=True)),
        ("`--learner`", make_case("--learner", LEARNER, learner=DoubleDQN)),
    ):
        yield Comparison(feature, input_name, case, "Without it", baseline)


def _compare_plots(run: Path, directory: Path) -> Iterator[Comparison]:
    def make_case(row_count: int, *metrics: str) -> Case:
        path = directory / f"rows-{row_count}"
        if not path.exists():
            copy, rng = RunDirectory(shutil.copytree(run, path)), np.random.default_rng(0)
            last_row = copy.read_rows()[-1]
            rows = [
                last_row | {"step": 100 * (index + 1), "loss": rng.random()}
                for index in range(row_count)
            ]
            metrics_file.write_rows(copy.metrics_path, rows)
        flags = (f"--metric={metric}" for metric in metrics)
        arguments = (*_MODULE, "plot", str(path), *flags, "--out", OUT)
        return Case(lambda out: keras_pong.plot(path, out=out, metric=metrics), arguments, ".png")

    baseline, baseline_name = make_case(ROW_COUNTS[0]), f"`plot`, {ROW_COUNTS[0]} rows"
    for count in ROW_COUNTS:
        case = make_case(count, "loss")
        yield Comparison("`plot --metric`", f"{count:,} rows", case, baseline_name, baseline)


def _compare_recordings() -> Iterator[Comparison]:
    agent = keras_pong.load_agent("dqn-sim")

    def make_case(scale: int) -> Case:
        settings = RecordSettings(seconds=2, scale=scale)
        arguments = (*_MODULE, "record", "dqn-sim", "--seconds=2", f"--scale={scale}", "--out", OUT)
        return Case(partial(record_video, agent, agent.config, settings), arguments, ".gif")

    baseline = make_case(1)
    for scale in SCALES:
        name = f"2 s of GIF, scale {scale}"
        yield Comparison("`record --scale`", name, make_case(scale), "Scale 1", baseline)


def _compare_studies(directory: Path) -> Iterator[Comparison]:
    """Only one arm is selected, and its run is already stored, so that nothing trains."""
    store, arm = directory / "store", "gamma=0.9/batch_size=8"

    def make_case(size: int) -> Case:
        path = directory / f"grid-{size}.toml"
        settings = (f"{key} = {value!r}" for key, value in RUN_SETTINGS[SMALL_RUN].items())
        gammas, batch_sizes = [(90 - index) / 100 for index in range(size)], range(8, 8 + size)
        lines = itertools.chain(
            ['learner = "dqn"', "seeds = [1, 2, 3]", "[settings]"],
            settings,
            ["[grid]", f"gamma = {gammas}", f"batch_size = {list(batch_sizes)}"],
            ["[measure]", "score = { episodes = 1 }"],
        )
        path.write_text("\n".join(lines))
        options = {"arms": arm, "seed_count": 1, "store": store}
        flags = (f"{format_flag(key)}={value}" for key, value in options.items())
        arguments = (*_MODULE, "study", str(path), *flags, "--out", OUT)
        return Case(lambda out: keras_pong.study(path, out=out, **options), arguments)

    baseline = make_case(1)
    with redirect_stdout(io.StringIO()):
        baseline.call(directory / "first-study")
    for size in GRID_SIZES:
        name = f"{size**2} arms, 3 seeds"
        yield Comparison("Planning a grid", name, make_case(size), "1 arm", baseline)
