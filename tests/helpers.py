"""Runs that take a second or two, and functions that read what they save."""

import json
import signal
import time

import zstandard

from keras_pong import DQNConfig, PGConfig
from keras_pong.cli import main
from keras_pong.config.settings import format_flag
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import launch
from keras_pong.training.trainer import Callback

# These start from the two faithful presets, whose values are never tuned.
_SMALL = {
    "env": "sim",
    "steps": 400,
    "log_every": 100,
    "evaluate_every": 0,
    "evaluation_episodes": 0,
    "games": 4,
    "frame_skip": 8,
    "height": 16,
    "width": 16,
    "network": "blog",
    "white_level": 255,
    "replay_size": 160,
    "batch_size": 8,
    "learning_rate": 1e-3,
}
DQN = _SMALL | {"preset": "paper", "warmup_steps": 40, "train_every": 7, "sync_every": 5}
PG = _SMALL | {"preset": "blog", "warmup_points": 1, "noise_points": 3, "samples": 8}
DQN_FLAGS = [word for name, value in DQN.items() for word in (format_flag(name), str(value))]
CARTPOLE = {
    "env": "CartPole-v1",
    "steps": 400,
    "log_every": 100,
    "evaluation_episodes": 0,
    "games": 4,
    "replay_size": 400,
    "batch_size": 8,
    "warmup_steps": 100,
}


def make_dqn_config(**overrides):
    return DQNConfig(**DQN | overrides)


def make_pg_config(**overrides):
    return PGConfig(**PG | overrides)


def train_run(config, path, *callbacks, network=None, learner=None):
    """As `keras_pong.train`, without the time that drawing the curve takes."""
    return launch.start_run(config, path, callbacks, network, learner)


def resume_run(path, *callbacks, learner=None, **overrides):
    directory = launch.find_resumable_run(path)
    config = launch.get_resumed_config(directory, overrides, learner)
    return launch.resume_run(config, directory, callbacks, learner)


class AtStep(Callback):
    """Calls `action` once, when the run reaches `step`. By default it sends SIGINT.

    A signal is noticed at the next call of `on_step`, so the run stops one step later.
    """

    def __init__(self, step, action=lambda: signal.raise_signal(signal.SIGINT)):
        self.step, self.action = step, action

    def on_step(self, trainer):
        if trainer.step_count == self.step:
            self.action()


def read_raw_checkpoint(path):
    """A checkpoint's values, without the times, and the bytes of all its arrays."""
    with zstandard.open(RunDirectory(path).checkpoint_path, "rb") as stream:
        header, _, arrays = stream.read().partition(b"\n")
    values = json.loads(header)["values"]
    del values["seconds"]
    return values | {"rows": _drop_seconds(values["rows"]), "arrays": arrays}


def read_rows(path):
    """The rows of metrics.csv, without the times."""
    return _drop_seconds(RunDirectory(path).read_rows())


def _drop_seconds(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def read_files(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != ".lock"}


def get_cli_error(capsys, *arguments):
    """The one line with which the program rejects these arguments."""
    capsys.readouterr()
    assert main([str(argument) for argument in arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ")
    return line


def wait_until(condition, timeout=240):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.02)
    return value
