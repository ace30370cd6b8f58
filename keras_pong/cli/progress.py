"""What a run prints while it trains: a progress bar on a terminal, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta

import rich.progress

from keras_pong import backend
from keras_pong.config.metrics import Row
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import diagnostics
from keras_pong.training.trainer import Callback, Trainer

BAR_INTERVAL_SECONDS, LINE_INTERVAL_SECONDS = 0.5, 5


class ProgressCallback(Callback):
    def __init__(self, config: RunConfig, is_resumed: bool, learner_name: str | None) -> None:
        self.config, self.is_resumed, self.learner_name = config, is_resumed, learner_name
        self.learner_spec = get_learner_spec(config)
        self.directory: RunDirectory | None = None
        self._bar: rich.progress.Progress | None = None
        self._texts: dict[str, str] = {}
        self._warnings: set[str] = set()

    def on_launch(self) -> None:
        config = self.config
        budget = f"{config.steps:,} steps"
        if config.target is not None:
            budget += f" or until it scores {config.target:g}"
        print(
            f"{'Resuming' if self.is_resumed else 'Training'} "
            f"{self.learner_name or self.learner_spec.title}, preset {config.preset}, "
            f"for {budget}, seed {config.seed}."
        )
        print(f"Environment: {config.env_spec.describe_env()}")
        if config.preset != (name := self.learner_spec.faithful_preset):
            print(f"For the {name}'s own recipe, use --preset {name}.")
        sys.stdout.flush()

    def on_open(self, directory: RunDirectory) -> None:
        self.directory = directory
        print(f"Directory: {directory.path}", flush=True)

    def on_training_start(self, trainer: Trainer) -> None:
        print(f"Device: {backend.describe_device()}", flush=True)
        self._first_step = trainer.step_count
        self._start_time = self._display_time = time.monotonic()
        if trainer.rows:
            self.on_log(trainer, trainer.rows[-1])
        if sys.stdout.isatty() and not self.config.eager:  # a bar would disturb a debugger
            self._bar = rich.progress.Progress(
                rich.progress.BarColumn(bar_width=15),
                rich.progress.TextColumn("{task.description}", markup=False),
                refresh_per_second=2,
            )
            self._task = self._bar.add_task("", total=self.config.steps, completed=self._first_step)
            self._bar.start()

    def on_step(self, trainer: Trainer) -> None:
        now, step, budget = time.monotonic(), trainer.step_count, self.config.steps
        interval = BAR_INTERVAL_SECONDS if self._bar else LINE_INTERVAL_SECONDS
        if step == self._first_step or (now - self._display_time < interval and step < budget):
            return
        self._display_time = now
        seconds = (budget - step) * (now - self._start_time) / (step - self._first_step)
        remaining = f"{timedelta(seconds=round(min(seconds, 1e9)))} left"
        if step >= budget:
            remaining = "evaluating" if self.config.evaluation_episodes != 0 else "saving"
        elif self.config.target is not None:
            remaining = f"at most {remaining}"
        text = "  ".join(filter(None, [f"step {step:,}", *self._texts.values(), remaining]))
        if self._bar:
            self._bar.update(self._task, completed=step, description=text)
        else:
            print(f"{min(step / budget, 1):4.0%}  {text}", flush=True)

    def on_log(self, trainer: Trainer, row: Row) -> None:
        self._texts.pop("status", None)
        self._texts |= self.config.env_spec.describe_row(row)
        names = row.keys() & self.learner_spec.progress_metrics
        self._texts |= {name: f"{name} {row[name]:.2f}" for name in sorted(names)}
        # A Q-network's greedy actions are one-sided at first, so only a policy is called stuck.
        if self.learner_spec.outputs_logits:
            assessment = diagnostics.assess_rows(self.config, trainer.rows)
            if assessment and assessment.status != "not learning":
                self._texts["status"] = assessment.status

    def on_warning(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            print(f"warning: {message}", file=sys.stderr, flush=True)

    def on_close(self) -> None:
        if self._bar:
            self._bar.stop()
