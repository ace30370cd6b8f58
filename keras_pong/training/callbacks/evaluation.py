"""Evaluating a run's agent, and keeping its best model."""

from functools import partial

from keras_pong.core.seeds import Purpose
from keras_pong.inference.agent import Agent
from keras_pong.inference.evaluation import Evaluation, TargetUnreachableError, evaluate_agent
from keras_pong.storage import files, model_file
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.callbacks.open_files import tolerate_open_file
from keras_pong.training.trainer import Callback, Trainer


class EvaluationCallback(Callback):
    """Evaluates every `evaluate_every` steps and at the end, and saves the best model."""

    def __init__(self, directory: RunDirectory, agent: Agent) -> None:
        self.directory, self.agent = directory, agent

    def on_step(self, trainer: Trainer) -> None:
        config, tracker = trainer.config, trainer.episode_tracker
        trainer.evaluation = None
        if trainer.step_count < config.steps and trainer.is_interval_due(config.evaluate_every):
            success_rate = tracker.env_spec.compute_success_rate(tracker.get_event_totals())
            if success_rate is None or success_rate >= config.evaluate_from:
                trainer.evaluation = self._evaluate(trainer, config.target)

    def on_training_end(self, trainer: Trainer) -> None:
        trainer.evaluation = trainer.evaluation or self._evaluate(trainer)

    def _evaluate(self, trainer: Trainer, target: float | None = None) -> Evaluation | None:
        config = trainer.config
        if config.evaluation_episodes == 0:
            return None
        trainer.learner.check_weights()
        try:
            evaluation = evaluate_agent(
                self.agent,
                config.evaluation_episodes,
                config.seed,
                purpose=Purpose.RUN_EVALUATION,
                on_step=partial(trainer.notify_callbacks, "on_evaluation_step", trainer),
                target=target,
            )
        except TargetUnreachableError:
            return None
        score = evaluation.primary_metric
        if score is not None and score >= trainer.best_evaluation:
            path = self.directory.best_model_path
            with tolerate_open_file(trainer), files.atomic_write(path) as partial_path:
                model_file.write_model(partial_path, self.agent.model, trainer.step_count)
            trainer.best_evaluation = score
        return evaluation
