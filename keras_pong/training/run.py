"""A run: a trainer with the standard callbacks, in a locked run directory."""

from collections.abc import Sequence
from contextlib import suppress

from keras_pong.envs.vector_env import VectorEnv
from keras_pong.inference.agent import Agent
from keras_pong.learners.base import Learner
from keras_pong.learners.metric_means import DivergedError
from keras_pong.storage.config_file import RunMetadata
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import diagnostics
from keras_pong.training.callbacks.checkpoints import CheckpointCallback, SignalReceived
from keras_pong.training.callbacks.evaluation import EvaluationCallback
from keras_pong.training.callbacks.metrics import LoggingCallback
from keras_pong.training.result import Outcome, Result
from keras_pong.training.trainer import Callback, Trainer


def train_in_directory(
    learner: Learner,
    env: VectorEnv,
    directory: RunDirectory,
    metadata: RunMetadata,
    callbacks: Sequence[Callback],
    signals: list[int],
    start_time: float,
) -> Result:
    """Train from the directory's checkpoint, if it has one, and write result.json."""
    config = learner.config
    checkpointer = CheckpointCallback(directory, metadata, signals)
    evaluator = EvaluationCallback(directory, Agent(config, learner.model))
    all_callbacks = [evaluator, LoggingCallback(directory), checkpointer, *callbacks]
    trainer = Trainer(config, learner, all_callbacks, start_time, env)
    try:
        if directory.checkpoint_path.exists():
            checkpointer.restore(trainer)
        with config.env_spec.pool_envs():  # for the evaluations
            outcome, problem = _run_and_save(trainer, checkpointer)
    except DivergedError as error:
        last_save = "nothing was saved"
        if (step := checkpointer.saved_step) is not None:
            last_save = f"{directory.model_path.name} is the last good save, from step {step:,}"
        outcome, problem = "diverged", f"{error}; {last_save}"
    evaluation = trainer.evaluation if outcome in ("finished", "stopped") else None
    seconds = trainer.elapsed_seconds
    result = Result(directory.path, outcome, trainer.step_count, seconds, evaluation, problem)
    directory.write_result(result.summary())
    return result


def _run_and_save(trainer: Trainer, checkpointer: CheckpointCallback) -> tuple[Outcome, str | None]:
    try:
        trainer.run()
    except SignalReceived:
        checkpointer.save(trainer)
        return "interrupted", None
    except DivergedError:
        raise
    except BaseException:
        if checkpointer.saved_step not in (None, trainer.step_count):
            with suppress(Exception):  # the original exception is the one to report
                checkpointer.save(trainer)
        raise
    is_finished = trainer.step_count >= trainer.config.steps or trainer.is_target_reached()
    problem = diagnostics.diagnose_run(trainer.config, trainer.rows, trainer.evaluation)
    return "finished" if is_finished else "stopped", problem
