"""Support for the notebooks in docs/lessons: source listings, short experiments, answer checks."""

from __future__ import annotations  # Keras is not imported with this module

import contextlib
import functools
import hashlib
import inspect
import io
import os
import tempfile
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter

from keras_pong import api
from keras_pong.backend import start_backend
from keras_pong.config.metrics import Metric
from keras_pong.core.replay import ReplayBatch
from keras_pong.errors import PongError
from keras_pong.learners.run_config import RunConfig
from keras_pong.plotting import curves, reference_runs
from keras_pong.plotting.figures import COLOURS
from keras_pong.plotting.run_groups import load_runs
from keras_pong.training.result import Result
from keras_pong.training.trainer import Trainer

if TYPE_CHECKING:
    from keras_pong.learners.base import Learner
    from keras_pong.studies.report import Report

REDUCED_VARIABLE = "KERAS_PONG_REDUCED"  # an environment variable; 1 enables `scale_budget`
REDUCTION_FACTOR = 50
_UNANSWERED = "Not answered yet."


def initialize_notebook() -> None:
    """Import Keras without start-up messages, and set Matplotlib's style."""
    start_backend()
    pyplot.switch_backend(pyplot.get_backend())  # loading the inline backend overwrites rcParams
    matplotlib.rc("figure", figsize=(7, 2.8), dpi=80)
    matplotlib.rc("figure.constrained_layout", use=True)
    matplotlib.rc("axes", prop_cycle=f"cycler(color={COLOURS})", titlesize="medium")
    matplotlib.rc("axes.spines", top=False, right=False)
    matplotlib.rc("image", cmap="gray", interpolation="antialiased")


# Source listings


@dataclass(repr=False)
class SourceListing:
    """Python code, which a notebook displays with syntax highlighting."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return f"```python\n{self.text}```"


def show_source(*definitions: Any) -> SourceListing:
    """The installed source of functions or classes, each under the path of its module."""
    return SourceListing("\n\n".join(map(_format_source, definitions)))


def _format_source(definition: Any) -> str:
    path = definition.__module__.replace(".", "/")
    return f"# {path}.py\n{textwrap.dedent(inspect.getsource(definition))}"


# Experiments


def scale_budget(count: int, minimum: int = 2) -> int:
    """`count` steps or episodes, or with KERAS_PONG_REDUCED=1 a fiftieth, but at least `minimum`.

    A reduced lesson executes every cell, but is too short to show learning.
    """
    is_reduced = os.environ.get(REDUCED_VARIABLE) == "1"
    return max(count // REDUCTION_FACTOR, minimum) if is_reduced else count


def make_temporary_directory() -> Path:
    """A new, empty directory, which is deleted when Python exits."""
    return Path(tempfile.mkdtemp(dir=_get_temporary_root().name))


@functools.cache
def _get_temporary_root() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="keras-pong-")


def make_learner(config: RunConfig, learner_class: type[Learner], step_count: int = 0) -> Learner:
    """A learner to inspect, after at least `step_count` steps of training. No file is written."""
    from keras_pong.training import model_builder

    model = model_builder.build_model(config, learner_class)
    learner = model_builder.build_learner(config, learner_class, model)
    trainer = Trainer(config, learner)
    with contextlib.closing(trainer.env):
        while learner.step_count < step_count:
            trainer.step()
    return learner


def train_configs(
    configs: Mapping[str, RunConfig], learner: type[Learner] | None = None
) -> dict[str, Result]:
    """Call `keras_pong.train` on each named configuration, and print its outcome and score."""
    results, width = {}, max(map(len, configs))
    for name, config in configs.items():
        result = results[name] = api.train(config, make_temporary_directory(), learner=learner)
        line = f"{name:{width}}  {result.outcome} after {result.steps:,} steps"
        if result.evaluation and (score := result.evaluation.primary_metric) is not None:
            line += f"; {config.env_spec.format_primary_metric(score)} in evaluation"
        print(line)
    return results


def run_study(study_text: str, **options: Any) -> Report:
    """Call `keras_pong.study` on the TOML in `study_text`, silently, in a temporary directory.

    `options` are that function's, such as `learner`. A failed run raises `PongError`.
    """
    directory = make_temporary_directory()
    path = directory / "lesson.toml"
    path.write_text(study_text, encoding="utf-8")
    with contextlib.redirect_stdout(io.StringIO()):
        report = api.study(path, out=directory, store=directory / "runs", **options)
    if report.failures:
        raise PongError(f"the study has failed runs: {report.failures}")
    return report


def plot_curves(results: Mapping[str, Result], *metrics: str) -> None:
    """One panel for each of `metrics`, with one curve for each of `results`."""
    runs = load_runs([result.folder for result in results.values()], labels=list(results))
    axes = _make_axes([curves.get_metric(name, runs[0].config) for name in metrics])
    for ax, name in zip(axes, metrics, strict=True):
        for run in runs:
            ax.plot(*curves.compute_curve(name, run.columns, run.config), label=run.label)
    _show_with_legend(axes[0], column_count=4)


def plot_reference_runs(config: RunConfig) -> None:
    """The stored reference runs of `config.preset`, styled by the assessment of each seed."""
    metrics = reference_runs.get_reference_metrics(config)
    axes = _make_axes([curves.get_metric(name, config) for name in metrics], figsize=(8, 3.6))
    for ax, name in zip(axes, metrics, strict=True):
        reference_runs.draw_reference_runs(ax, name, config)
    _show_with_legend(axes[0], column_count=2)


def _make_axes(metrics: Sequence[Metric], **figure_options: Any) -> list[Axes]:
    _, [axes] = pyplot.subplots(1, len(metrics), squeeze=False, **figure_options)
    for ax, metric in zip(axes, metrics, strict=True):
        ax.set(xlabel="steps", title=metric.label)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        if metric.is_fraction:
            ax.yaxis.set_major_formatter(PercentFormatter(1))
    return list(axes)


def _show_with_legend(ax: Axes, column_count: int) -> None:
    """Show the figure of `ax`, with one legend entry for each distinct label in `ax`."""
    lines_by_label = {str(line.get_label()): line for line in ax.lines}
    ax.figure.legend(
        lines_by_label.values(), lines_by_label, loc="outside upper center", ncols=column_count
    )
    pyplot.show()


# Exercises


class WrongAnswerError(AssertionError):
    def _render_traceback_(self) -> list[str]:
        """IPython prints this instead of the traceback."""
        return [f"Not yet right. {self}"]


def make_batch(**fields: Any) -> ReplayBatch:
    """A batch with only `fields`, as arrays. Floats become float32, as in a sampled batch."""
    values: dict[str, Any] = dict.fromkeys(ReplayBatch._fields) | {"extras": {}}
    for name, array in zip(fields, map(np.asarray, fields.values()), strict=True):
        values[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
    return ReplayBatch(**values)


def hash_answer(answer: Any) -> str:
    """A short hash of a word, or of a number rounded to two decimals."""
    text = answer.strip().lower() if isinstance(answer, str) else f"{float(answer):z.2f}"
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def check_value(answer: Any, expected_hash: str, hint: str) -> None:
    """Raise `WrongAnswerError` unless `answer` hashes to `expected_hash`, or is still `...`."""
    if answer is ...:
        print(_UNANSWERED)
    elif np.ndim(answer) or answer is None or hash_answer(answer) != expected_hash:
        raise WrongAnswerError(f"It is not {answer}. {hint}")
    else:
        print("Correct.")


def check_function(
    function: Callable[..., Any],
    examples: Sequence[tuple[tuple[Any, ...], Any]],
    hint: str,
    transform: Callable[[Any], Any] = lambda result: result,
) -> None:
    """Raise `WrongAnswerError` unless `function` passes all `examples`, or only returns `...`.

    Each example is a pair: the arguments, and the expected value of `transform(result)`.
    `transform` runs after each call, so it can also read the state that `function` changed.
    """
    raw_results = (function(*arguments) for arguments, _ in examples)
    results = [result if result is ... else transform(result) for result in raw_results]
    if all(result is ... for result in results):
        print(_UNANSWERED)
        return
    for number, (result, (_, expected)) in enumerate(zip(results, examples, strict=True), 1):
        if not _is_close(result, expected):
            raise WrongAnswerError(f"Example {number} gave {result}, not {expected}. {hint}")
    print("Correct.")


def _is_close(result: Any, expected: Any) -> bool:
    try:
        result = np.asarray(result, float)
    except TypeError, ValueError:
        return False
    return result.shape == np.shape(expected) and np.allclose(result, expected, atol=1e-3)
