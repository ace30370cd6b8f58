"""A user's own learner or environment: training, resuming, and opening the run without it."""

import json
import shlex
import sys
import textwrap

import gymnasium
import helpers
import numpy as np
import pytest

import keras_pong
from keras_pong import DQNConfig, PongError
from keras_pong.cli import main
from keras_pong.storage.run_directory import RunDirectory

SOURCE = '''
from collections import deque

import keras
import numpy as np
from keras import ops

import keras_pong


class AveragedConfig(keras_pong.DQNConfig):
    mixture: float = 0.5
    """The weight of the second target network."""


class AveragedDQN(keras_pong.DQN):
    config_class = AveragedConfig

    def __init__(self, config, model, rng):
        super().__init__(config, model, rng)
        self.second_network = keras.models.clone_model(model)
        self.visit_counts = np.zeros(self.action_count)
        self.recent_actions = deque(maxlen=3)
        self.sync_count = 0

    def act(self, observations):
        actions = super().act(observations)
        actions[0] = self.visit_counts.argmin()
        np.add.at(self.visit_counts, actions, 1)
        self.recent_actions.append(int(actions[0]))
        self.record_metrics(recent_action=sum(self.recent_actions), mixture=self.config.mixture)
        return actions

    def compute_targets(self, batch):
        values = ops.max(self.second_network(batch.next_observations), axis=1)
        second_targets, mixture = batch.returns + batch.discounts * values, self.config.mixture
        return mixture * second_targets + (1 - mixture) * super().compute_targets(batch)

    def update_target_network(self):
        self.sync_count += 1
        if self.sync_count % 2 == 0:
            self.second_network.set_weights(self.target_network.get_weights())
        super().update_target_network()


class RewardRegression(keras_pong.Learner):
    def act(self, observations):
        preferences = self.predict(observations)[0]
        noise = self.rng.gumbel(size=preferences.shape)
        return (preferences + noise).argmax(axis=1), {"noise": noise[:, 0]}

    def compute_loss(self, batch):
        outputs = self.model(batch.observations, training=True)
        errors = ops.sum(outputs * ops.one_hot(batch.actions, self.action_count), 1) - batch.returns
        return ops.mean(errors**2), {"stored_noise": batch.extras["noise"]}


class ScaledPolicyGradient(keras_pong.PolicyGradient):
    def compute_loss(self, batch):
        loss, metrics = super().compute_loss(batch)
        return 2 * loss, metrics | {"advantage": ops.abs(batch.advantages)}
'''
ENV_SOURCE = """
import gymnasium


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, {}

    def step(self, action):
        assert action in (-1, 0)
        self.position += 1
        return self.position, 2.0, self.position == 3, False, {}


gymnasium.register("Corridor-v0", Corridor)
"""


def run_cell(source=SOURCE):
    """The definitions of `source`, which have no source file, as in a notebook."""
    namespace = {"__name__": "__main__"}
    exec(compile(textwrap.dedent(source), "<cell>", "exec"), namespace)
    return namespace


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make_config", "column"),
    [
        ("AveragedDQN", helpers.make_dqn_config, "recent_action"),
        ("RewardRegression", helpers.make_dqn_config, "stored_noise"),
        ("ScaledPolicyGradient", helpers.make_pg_config, "advantage"),
    ],
)
def test_notebook_class_logs_metrics_and_resumes_bit_exactly(name, make_config, column, tmp_path):
    whole, parts, config = tmp_path / "whole", tmp_path / "parts", make_config()
    helpers.train_run(config, whole, learner=run_cell()[name])
    helpers.train_run(config, parts, helpers.AtStep(248), learner=run_cell()[name])
    assert helpers.resume_run(parts, learner=run_cell()[name]).outcome == "finished"
    assert helpers.read_raw_checkpoint(parts) == helpers.read_raw_checkpoint(whole)
    assert helpers.read_rows(parts) == helpers.read_rows(whole)
    assert [column in row for row in helpers.read_rows(parts)] == [True] * 4
    description = RunDirectory(parts).read_metadata().custom_learner
    assert (description.name, len(description.code_hashes)) == (name, 1)


@pytest.mark.slow
def test_empty_subclass_equals_built_in_learner(tmp_path):
    class EmptySubclass(keras_pong.PolicyGradient):
        pass

    paths = tmp_path / "built-in", tmp_path / "subclass"
    for path, learner in zip(paths, (None, EmptySubclass), strict=True):
        helpers.train_run(helpers.make_pg_config(steps=100), path, learner=learner)
    assert helpers.read_raw_checkpoint(paths[0]) == helpers.read_raw_checkpoint(paths[1])


@pytest.mark.slow
def test_api_trains_and_resumes_with_custom_settings(tmp_path):
    cell = run_cell()
    config = cell["AveragedConfig"](**helpers.DQN | {"steps": 60, "mixture": 0.25})
    with pytest.raises(PongError, match=r"learner must be given too.*mixture"):
        keras_pong.train(config, tmp_path)
    keras_pong.train(config, tmp_path, learner=cell["AveragedDQN"])
    with pytest.raises(PongError, match="learner AveragedDQN; give that class as learner"):
        keras_pong.resume(tmp_path)
    edited = run_cell(SOURCE.replace("maxlen=3", "maxlen=4"))["AveragedDQN"]
    keras_pong.resume(tmp_path, steps=80, learner=edited)
    assert [row["mixture"] for row in helpers.read_rows(tmp_path)] == [0.25, 0.25]
    assert len(RunDirectory(tmp_path).read_metadata().custom_learner.code_hashes) == 2


@pytest.mark.slow
def test_learner_flag_trains_and_run_opens_without_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SOURCE)
    command = ["train-dqn", "--learner", "mine.py:AveragedDQN"]
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    help_text = " ".join(capsys.readouterr().out.split())
    assert "--mixture X The weight of the second target network. [default: 0.5]" in help_text
    assert "--mixture cannot be 'x'" in helpers.get_cli_error(capsys, *command, "--mixture", "x")

    with monkeypatch.context() as patch:
        patch.setattr("keras_pong.api.make_callbacks", lambda _: [helpers.AtStep(48)])
        flags = [*helpers.DQN_FLAGS, "--steps", "100", "--mixture", "0.75", "--out", "run"]
        assert main([*command, *flags]) == 130
    resume_arguments = shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]
    error = helpers.get_cli_error(capsys, "train-dqn", "--resume", "run")
    assert "run of the learner AveragedDQN; give that class as --learner" in error
    assert "AveragedDQN" in helpers.get_cli_error(
        capsys, "train-dqn", "--config", "run/config.json"
    )
    assert main(resume_arguments) == 0
    assert main([*command, "--config", "run/config.json", "--out", "repeat"]) == 0
    assert helpers.read_rows("run") == helpers.read_rows("repeat")
    assert helpers.read_rows("run")[-1]["mixture"] == 0.75

    (tmp_path / "mine.py").write_text("raise SystemExit('the file was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    capsys.readouterr()
    assert main(["evaluate", "run", "--episodes", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model_step"] == 100
    line = keras_pong.plot("run", metric="mixture").axes[0].lines[0]
    assert list(line.get_ydata()) == [0.75]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("Mine = dict", "learner must be a subclass of keras_pong.DQN"),
        ("class Mine(Learner): pass", "Mine must implement the method act"),
        ("class Mine(PolicyGradient): pass", "needs a PGConfig, not a DQNConfig"),
        (
            """
            class Config(DQNConfig): out: int = 0
            class Mine(DQN): config_class = Config
            """,
            "cannot have a setting named 'out'",
        ),
        (
            """
            class Config(DQNConfig): loss: str = "quantile"
            class Mine(DQN): config_class = Config
            """,
            "would not open without Mine.*loss cannot be 'quantile'",
        ),
    ],
)
def test_invalid_learner_is_rejected_before_run_starts(body, cause, tmp_path):
    learner = run_cell("from keras_pong import *\n" + textwrap.dedent(body))["Mine"]
    with pytest.raises(PongError, match=cause):
        keras_pong.train(helpers.make_dqn_config(), tmp_path / "run", learner=learner)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "cause"), [("score", "is a built-in column"), ("a,b", "must be lower-case")]
)
def test_invalid_metric_name_is_rejected(name, cause, tmp_path):
    class Mine(keras_pong.DQN):
        def get_metrics(self):
            return super().get_metrics() | {name: 1}

    with pytest.raises(PongError, match=cause):
        helpers.train_run(helpers.make_dqn_config(steps=4), tmp_path, learner=Mine)


@pytest.mark.slow
def test_eager_run_shows_real_values_and_matches_compiled_run(tmp_path):
    actions = []

    class Inspected(keras_pong.DQN):
        def compute_targets(self, batch):
            actions.append(np.asarray(batch.actions))  # this raises for a symbolic tensor
            return super().compute_targets(batch)

    config = helpers.make_dqn_config(steps=60)
    keras_pong.train(config, tmp_path / "api", learner=Inspected, eager=True)
    flags = [*helpers.DQN_FLAGS, "--steps", "60", "--eager", "--out", str(tmp_path / "cli")]
    assert main(["train-dqn", *flags]) == 0
    assert RunDirectory(tmp_path / "cli").read_config().eager
    [expected] = helpers.read_rows(helpers.train_run(config, tmp_path / "compiled").folder)
    assert [each.shape for each in actions] == [(8,)] * int(expected["updates"]) != []
    for name in "api", "cli":
        assert helpers.read_rows(tmp_path / name) == [pytest.approx(expected, rel=1e-3)]


@pytest.mark.slow
def test_env_flag_imports_file(tmp_path, monkeypatch, capsys):
    def unregister():
        gymnasium.registry.pop("Corridor-v0", None)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "corridor.py").write_text(ENV_SOURCE)
    env_flags = ["--env", "corridor.py:Corridor-v0"]
    flags = "--steps 40 --games 2 --warmup-steps 20 --batch-size 8 --evaluation-episodes 0"
    try:
        assert main(["train-dqn", *env_flags, *flags.split(), "--out", "run"]) == 0
        unregister()
        assert "--env FILE.py:Corridor-v0" in helpers.get_cli_error(capsys, "evaluate", "run")
        assert set(keras_pong.plot("run").axes[0].lines[0].get_ydata()) == {6}
        assert main(["evaluate", "run", *env_flags, "--episodes", "2", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["scores"] == [6, 6]
        unregister()
        assert main(["train-dqn", "--resume", "run", *env_flags, "--steps", "60"]) == 0
        assert helpers.read_rows("run")[-1]["step"] == 60
    finally:
        unregister()


@pytest.mark.parametrize("env", ["named_module:CartPole-v1", "named_module.py:CartPole-v1"])
@pytest.mark.parametrize("has_observation_type", [True, False])
def test_opening_run_imports_no_named_code(
    env, has_observation_type, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "named_module.py").write_text("raise SystemExit('the file was imported')")
    helpers.train_run(DQNConfig(**helpers.CARTPOLE | {"steps": 4}), "run")
    path = RunDirectory("run").config_path
    values = json.loads(path.read_text()) | {"env": env}
    if not has_observation_type:
        del values["observation_type"]
    path.write_text(json.dumps(values))
    for command in "evaluate run", "export run", "train-dqn --resume run":
        assert "registered" in helpers.get_cli_error(capsys, *command.split())
    assert "registered" in helpers.get_cli_error(capsys, "train-dqn", "--config", path)
    assert "named_module" not in sys.modules
