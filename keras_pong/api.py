"""The Python API. docs/python-api.md describes it."""

from __future__ import annotations  # Keras and Matplotlib are not imported with this module

import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from keras_pong.backend import start_backend
from keras_pong.config.metrics import Row
from keras_pong.errors import PongError
from keras_pong.inference import evaluation
from keras_pong.inference.agent import Agent
from keras_pong.interrupts import exit_on_interrupt
from keras_pong.learners.run_config import RunConfig
from keras_pong.learners.settings import RunSettings
from keras_pong.storage import files, model_file, output_paths
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import launch, reporting
from keras_pong.training.result import Result
from keras_pong.training.trainer import Callback

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

    from keras_pong.core.networks import CustomEncoder
    from keras_pong.learners.base import Learner
    from keras_pong.studies.report import Report

type RowFunction = Callable[[Row], bool | None]


def train(
    config: RunConfig,
    out: str | Path | None = None,
    callback: RowFunction | None = None,
    network: CustomEncoder | None = None,
    *,
    learner: type[Learner] | None = None,
    init_from: str | Path | None = None,
    eager: bool | None = None,
) -> Result:
    """Train a new run in `out`, by default a new directory under runs/.

    Args:
        callback: receives each row of metrics.csv as a dict, and stops the run by returning True.
        network: your own Keras layers, from images (height, width, frames) or vectors to features.
        learner: your own subclass of `DQN`, `PolicyGradient` or `Learner`.
        init_from: a run directory or shipped agent whose weights the run starts from.
        eager: do not compile, so that `print` and `breakpoint` work inside an update.
    """
    if not isinstance(config, RunConfig):
        raise PongError(f"train needs a DQNConfig or a PGConfig, not {type(config).__name__}")
    config = config.changed(**_drop_none(init_from=init_from and str(init_from), eager=eager))
    callbacks = [*make_callbacks(config, callback), reporting.WarningCallback()]
    result = launch.start_run(config, out, callbacks, network, learner)
    return _raise_pending_signal(result, learner)


def resume(
    run: str | Path,
    steps: int | None = None,
    callback: RowFunction | None = None,
    *,
    learner: type[Learner] | None = None,
    eager: bool | None = None,
) -> Result:
    """Continue a run from its checkpoint, up to its own budget or a larger `steps`.

    The run of a custom learner needs that class again, as `learner`.
    """
    directory = launch.find_resumable_run(run)
    config = launch.get_resumed_config(directory, _drop_none(steps=steps, eager=eager), learner)
    callbacks = [*make_callbacks(config, callback), reporting.WarningCallback()]
    result = launch.resume_run(config, directory, callbacks, learner)
    return _raise_pending_signal(result, learner)


def load_agent(
    name: str | Path,
    best: bool = False,
    seed: int = 0,
    *,
    env: gymnasium.Env | None = None,
    backend: str | None = None,
) -> Agent:
    """A run's latest agent, its `best` evaluated one, or a shipped one such as "dqn-atari".

    The agent adapts to `env`, or `PongError` names the mismatch.
    """
    seed = evaluation.EvaluationSettings(seed=seed).seed
    directory = RunDirectory.find(name)
    # These two checks are repeated below. Here they fail before the backend has loaded.
    directory.read_config().env_spec.adapt_env(env)
    directory.read_model_status(best)
    with exit_on_interrupt():
        start_backend(backend and RunSettings.from_mapping({"backend": backend}).backend)
    agent = Agent.load(name, best, seed)
    agent.adapt_to(env)
    return agent


def evaluate(
    agent: Agent | str | Path, episodes: int | None = None, seed: int = 0, **game_settings: Any
) -> evaluation.Evaluation:
    """Evaluate an agent. `game_settings`, such as `sticky_actions=0`, change its environment."""
    settings = evaluation.EvaluationSettings(episodes=episodes, seed=seed)
    if not isinstance(agent, Agent):
        config = RunDirectory.find(agent).read_config()
        evaluation.get_evaluation_config(config, game_settings)  # before the backend loads
        agent = load_agent(agent)
    return evaluation.evaluate_agent(agent, settings.episodes, settings.seed, game_settings)


def export(
    agent: Agent | str | Path, out: str | Path | None = None, overwrite: bool = False
) -> keras.Model:
    """One plain Keras model from the last raw observations to actions, saved to `out` if given."""
    path = None if out is None else output_paths.check_output_path(out, (".keras",), overwrite)
    agent = agent if isinstance(agent, Agent) else load_agent(agent)
    from keras_pong.inference.export import build_exported_model

    model = build_exported_model(agent)
    if path is not None:
        with files.atomic_write(path) as partial:
            model_file.write_model(partial, model)
    return model


def plot(
    *runs: str | Path,
    out: str | Path | None = None,
    metric: str | Sequence[str] = (),
    label: str | Sequence[str] = (),
    published: bool = True,
    overwrite: bool = False,
) -> Figure:
    """The runs' learning curves beside the published ones, saved to `out` if given.

    Args:
        metric: the columns of metrics.csv to draw, instead of the environment's usual ones.
        label: one for each run.
        overwrite: replace `out` even if it is not one of this package's figures.
    """
    from keras_pong.plotting.learning_curves import plot_runs

    metrics, labels = ([each] if isinstance(each, str) else list(each) for each in (metric, label))
    return plot_runs(runs, out, metrics, labels, published, overwrite)


def study(name: str | Path, **options: Any) -> Report:
    """Run one of the project's studies, or a .toml file of your own, as `keras-pong study` does.

    `options` are that command's flags, such as `quick`, `workers` and `out`.
    `learner` and `network` pass your own class or function, or a mapping of them by name.
    """
    from keras_pong.studies import runner

    return runner.run_study(name, **options)


def make_callbacks(config: RunConfig, function: RowFunction | None = None) -> list[Callback]:
    """The callbacks that a run started by a user has, beyond those of every run."""
    callbacks: list[Callback] = [reporting.RedrawCallback(_draw_curve)]
    callbacks += [reporting.TensorBoardCallback()] if config.tensorboard else []
    return callbacks + ([reporting.RowCallback(function)] if function else [])


def _draw_curve(directory: RunDirectory) -> None:
    plot(directory.path, out=directory.curve_path, overwrite=True)


def _raise_pending_signal(result: Result, learner: type[Learner] | None) -> Result:
    """Deliver a signal that was deferred until the save, so that a loop over runs stops too."""
    if result.signal:
        if result.outcome == "interrupted":
            learner_argument = f", learner={learner.__name__}" if learner else ""
            call = f"keras_pong.resume({str(result.folder)!r}{learner_argument})"
            print(f"Saved at step {result.steps:,}. Continue with: {call}", file=sys.stderr)
        signal.raise_signal(result.signal)
    return result


def _drop_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
