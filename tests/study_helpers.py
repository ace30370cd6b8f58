"""Study files whose runs take a moment, and records that are made without training."""

import json
import shutil

import helpers

from keras_pong.studies import hashes, records
from keras_pong.studies.executor import Executor, JobResult
from keras_pong.studies.records import RECORD_FILE_NAME, Record, StudyData
from keras_pong.studies.report import Report

ARMS = "[arms.a]\n[arms.b]\ngamma = 0.5\n"
MEASURE = "[measure]\nhit_rate = { episodes = 4, episode_frames = 200 }\n"
CLAIM = '[[claims]]\nclaim = "A beats B"\nrule = "a.hit_rate - b.hit_rate > 0"\n'

CUSTOM_CODE = """
import gymnasium
import keras
import numpy as np

import keras_pong
import keras_pong.system
from corridor_constants import LENGTH


class ScaledConfig(keras_pong.DQNConfig):
    scale: float = 1.0


class ScaledDQN(keras_pong.DQN):
    config_class = ScaledConfig

    def get_metrics(self):
        metrics = {"scaled_step": self.config.scale * self.step_count}
        metrics["on_jax"] = float(keras.backend.backend() == "jax")
        metrics["core_count"] = keras_pong.system.get_core_count()
        return super().get_metrics() | metrics


@keras.saving.register_keras_serializable("study_tests")
class Halve(keras.layers.Layer):
    def call(self, inputs):
        return inputs / 2


def build_encoder(vectors):
    return keras.layers.Dense(7, activation="relu", name="seven")(Halve()(vectors))


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 100, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.position += 1
        return np.float32([self.position]), 1.0, self.position == LENGTH, False, {}


gymnasium.register("StudyCorridor-v0", Corridor)
"""
CUSTOM_BODY = """
[grid]
scale = [2, 4]
[measure]
score = { episodes = 2 }
scaled_step = {}
core_count = {}
"""


def write_study(
    directory, body=ARMS + MEASURE + CLAIM, name="mine", seeds=(1,), header="", **overrides
):
    """A setting is omitted if its override is None."""
    settings = {"learner": "dqn"} | helpers.DQN | overrides
    lines = "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items() if v is not None)
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}.toml"
    path.write_text(f"{header}\nseeds = {list(seeds)}\n[settings]\n{lines}{body}", "utf-8")
    return path


def write_custom_study(directory, body=CUSTOM_BODY, **overrides):
    """A study of a user's learner, network and environment, whose episodes all return 5."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "custom.py").write_text(CUSTOM_CODE)
    (directory / "corridor_constants.py").write_text("LENGTH = 5\n")
    references = {
        "learner": "custom.py:ScaledDQN",
        "network": "custom.py:build_encoder",
        "env": "custom.py:StudyCorridor-v0",
    }
    settings = dict.fromkeys(helpers.DQN) | helpers.CARTPOLE | references | overrides
    return write_study(directory, body, header='curves = ["scaled_step", "score"]', **settings)


def copy_package_source(directory, monkeypatch):
    """Hash a copy of the source, which a test can edit."""
    ignore = shutil.ignore_patterns("agents", "reference", "__pycache__")
    copy = shutil.copytree(hashes.PACKAGE_DIRECTORY, directory / "source", ignore=ignore)
    monkeypatch.setattr(hashes, "PACKAGE_DIRECTORY", copy)
    return copy


def append_text(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")


def make_record(settings, key="dqn-0", **fields):
    defaults = {"outcome": "finished", "steps": 400, "seconds": 1, "measured": {}, "protocols": {}}
    defaults |= {"hardware": "", "versions": {}, "log": {"step": [400]}}
    return Record(key=key, settings=settings, **defaults | fields)


def make_fake_report(study, directory, **hit_rates):
    """A report in which each arm has these hit rates, for its first seeds. None: it diverged."""
    fake_records = {
        (arm, seed): make_record(
            study.arms[arm].get_settings(study.get_run_seed(arm, seed)),
            outcome="diverged" if value is None else "finished",
            measured={study.measures["hit_rate"].key: value},
        )
        for arm, values in hit_rates.items()
        for seed, value in zip(study.seeds, values, strict=False)
    }
    return Report(study, directory, fake_records)


class FakeExecutor(Executor):
    """Trains nothing. Every measurement is the run's `gamma`, plus a thousandth of its seed."""

    def describe_workers(self):
        return ""

    def run_jobs(self):
        for job in self.jobs:
            value = job.settings["gamma"] + job.settings["seed"] / 1000
            record = make_record(
                job.settings,
                job.key,
                measured={measure.key: value for measure in job.measures},
                source_hash=job.code["package"],
                code_hashes={name: job.code[name] for name in job.code if name != "package"},
                probe_hash=job.probe_hash,
            )
            records.write_data(self.store / job.key / RECORD_FILE_NAME, StudyData(runs=[record]))
            yield JobResult(job, None)
