"""Run directories that released versions saved must keep opening. Never regenerate these."""

import json
import shutil
from pathlib import Path

import helpers
import numpy as np
import pytest

import keras_pong
from keras_pong.cli import main
from keras_pong.storage.run_directory import SHIPPED_AGENTS, RunDirectory

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1"
# The loss at step 600, when the release that wrote each run resumed it.
RESUMED_LOSSES = {
    "format-1/dqn": 0.1305551,
    "format-1/pg": -0.004907973,
    "format-1/pg-atari-interrupted": 0.004506903,
    "format-2/dqn": 0.1049382,
    "format-2/pg": 0.001933366,
}


def test_every_stored_run_is_tested():
    names = {path.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("format-*/*/")}
    assert names == RESUMED_LOSSES.keys()


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format-*/preferences.json")), ids=lambda p: p.parent.name
)
def test_stored_agents_compute_same_preferences(path):
    for name, expected in json.loads(path.read_text()).items():
        agent = keras_pong.load_agent(path.parent / name)
        agent.act(agent.make_env().reset(seed=0)[0])
        [actual] = agent.compute_preferences(agent.frame_stack.get_observations())
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        assert agent.status.step == RunDirectory(path.parent / name).read_result()["steps"]


@pytest.mark.parametrize(
    "path",
    sorted([*FIXTURES.glob("format-*/*/config.json"), *SHIPPED_AGENTS.glob("*/config.json")]),
    ids=lambda path: "/".join(path.parts[-3:-1]),
)
def test_setting_added_after_a_run_has_its_default(path):
    config, stored = RunDirectory(path.parent).read_config(), json.loads(path.read_text())
    defaults = {name: field.default for name, field in type(config).model_fields.items()}
    assert config.model_dump(mode="json") == defaults | {
        name: value for name, value in stored.items() if name in defaults
    }


@pytest.mark.slow
@pytest.mark.parametrize(("name", "loss"), RESUMED_LOSSES.items())
def test_stored_run_plots_and_resumes(name, loss, tmp_path):
    directory = RunDirectory(shutil.copytree(FIXTURES / name, tmp_path / "run"))
    rows, config = directory.read_rows(), directory.read_config()
    versions = directory.read_metadata().versions
    line = keras_pong.plot(directory.path, metric="updates").axes[0].lines[0]
    assert len(line.get_xdata()) == len(rows)

    result = keras_pong.resume(directory.path, steps=600)

    assert (result.outcome, result.steps) == ("finished", 600)
    resumed_rows = directory.read_rows()
    assert resumed_rows[: len(rows)] == rows
    assert resumed_rows[-1]["updates"] > rows[-1]["updates"] > 0
    assert resumed_rows[-1]["loss"] == pytest.approx(loss, rel=1e-3)
    assert directory.read_config() == config.changed(steps=600, log_every=100)
    assert directory.read_metadata().versions == versions
    assert json.loads(directory.config_path.read_text())["format_version"] == 2
    assert directory.curve_path.is_file()


@pytest.mark.slow
def test_format_1_resume_keeps_arithmetic_and_partial_row(tmp_path):
    path = shutil.copytree(FORMAT_1 / "pg-atari-interrupted", tmp_path / "run")
    assert str(RunDirectory(path).read_model_status()) == (
        "model.keras from step 250; the run is interrupted"
    )
    helpers.resume_run(path)
    values = json.loads((path / "config.json").read_text())
    assert (values["keras_2017"], values["optimizer_epsilon"]) == (False, 1e-7)
    rows = helpers.read_rows(path)
    assert ["up_share" in row for row in rows] == [False, False, True, True]
    assert [row["points_lost"] for row in rows] == [2, 3, 1, 3]


@pytest.mark.slow
def test_format_1_config_repeats_its_run(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_pong.api.make_callbacks", lambda _: [])
    source = RunDirectory(FORMAT_1 / "pg")
    assert main(["train-pg", "--config", str(source.config_path), "--out", str(tmp_path)]) == 0
    assert not RunDirectory(tmp_path).read_config().keras_2017
    rows = zip(helpers.read_rows(tmp_path), helpers.read_rows(source.path), strict=True)
    for row, expected in rows:
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)
