"""Settings, from keywords, from flags and from config.json."""

import json
from typing import Annotated

import helpers
import numpy as np
import pytest
from pydantic import AfterValidator

from keras_pong import DQNConfig, PGConfig, PongError
from keras_pong.cli import main
from keras_pong.config.settings import format_flag
from keras_pong.errors import SettingError
from keras_pong.storage import config_file, migrations


def write_config(path, config):
    path.write_text(config_file.format_config(config, config_file.RunMetadata(versions={"a": "1"})))


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "config.json"
    write_config(path, helpers.make_dqn_config(seed=5))
    return path


@pytest.fixture
def parse_flags(monkeypatch):
    """A function from flags to the configuration of the run that they would start."""

    def start_run(config, *_, **__):
        raise SystemExit(config)

    def parse(*flags):
        with pytest.raises(SystemExit) as caught:
            main(["train-dqn", *map(str, flags)])
        return caught.value.code

    monkeypatch.setattr("keras_pong.training.launch.start_run", start_run)
    return parse


def edit_config(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("text", ["1e6", "1E6", "1_000_000", "1000000", "0.1e7"])
def test_count_spellings(text, parse_flags):
    assert parse_flags("--steps", text).steps == 1_000_000


def test_numpy_scalars():
    assert DQNConfig(seed=np.int64(3), gamma=np.float32(0.5)) == DQNConfig(seed=3, gamma=0.5)


@pytest.mark.parametrize("config", [helpers.make_dqn_config(), PGConfig(preset="blog"), PGConfig()])
def test_config_file_round_trip(config, path):
    write_config(path, config)
    written = json.loads(path.read_text())
    assert written.keys() == {*type(config).model_fields, "format_version", "learner", "versions"}
    assert config_file.read_config(path) == config


def test_flags_override_config_file(path, parse_flags):
    assert parse_flags("--config", path) == helpers.make_dqn_config(seed=5)
    edit_config(path, gamma=0.5, steps=1e6, log_every="1_000")
    expected = helpers.make_dqn_config(seed=6, gamma=0.5, steps=1_000_000, log_every=1000)
    assert parse_flags("--config", path, "--seed", 6) == expected


def test_preset_flag_keeps_only_overrides(path, parse_flags):
    overrides = {"env": "atari", "sticky_actions": 0, "seed": 5}
    write_config(path, DQNConfig(**overrides))
    assert parse_flags("--config", path, "--preset", "paper") == DQNConfig(
        preset="paper", **overrides
    )


def test_config_file_with_bom_and_crlf(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert config_file.read_config(path) == helpers.make_dqn_config(seed=5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"gama": 0.5}', "unknown setting 'gama'; did you mean 'gamma'?"),
        (b'{"gamma": 2}', "gamma cannot be 2"),
        (b'{"steps": true}', "steps cannot be True"),
        (b'{"env": []}', "env cannot be"),
        (b'{"seed": 1,\n"gamma" 1}', "line 2"),
        (b'{"seed": 1, "seed": 2}', "'seed' is given twice"),
        (b'{"learner": "pg"}', "train_pg.py"),
        (b'{"format_version": %d}' % (migrations.FORMAT_VERSION + 1), "newer keras-pong"),
        (b"[]", "one JSON object"),
        ("{}".encode("utf-16"), "save it again as UTF-8"),
    ],
)
def test_invalid_config_file(content, cause, path, capsys, parse_flags):
    path.write_bytes(content)
    line = helpers.get_cli_error(capsys, "train-dqn", "--config", path)
    assert cause in line and str(path) in line


@pytest.mark.parametrize("config_class", [DQNConfig, PGConfig])
def test_every_setting_rejects_invalid_values(config_class):
    for name in config_class.model_fields:
        for value in ("-22", "nan", "inf", "1e999", "many", {}):
            if name == "init_from" and isinstance(value, str):
                continue  # any text can be a path
            with pytest.raises(SettingError) as caught:
                config_class(**{name: value})
            assert (caught.value.field, str(caught.value).startswith(name)) == (name, True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": "atari", "obstacles": 1}, "--obstacles does not apply"),
        ({"six_actions": True}, "--six-actions does not apply"),
        ({"activation": "leaky_relu"}, "--activation applies only to --network paper"),
        ({"opponent": "external"}, "--opponent external"),
        ({"crop_top": 390}, "at least 16 rows"),
        ({"replay_size": 4}, "--replay-size must be at least"),
        ({"cut_at_rewards": False}, "no return would end"),
        ({"train_unit": "episodes", "episode_frames": 0}, "needs --match"),
    ],
)
def test_conflicting_settings(changes, cause):
    with pytest.raises(SettingError) as caught:
        helpers.make_pg_config(**changes)
    assert cause in caught.value.format_message(format_flag)


@pytest.mark.parametrize(
    ("trained", "overrides"),
    [
        ({"train_unit": "episodes", "episode_frames": 100}, {"episode_frames": 0}),
        ({"cut_at_rewards": False, "match": True}, {"match": False}),
    ],
)
def test_evaluation_config_skips_training_checks(trained, overrides):
    config = helpers.make_pg_config(**trained)
    with pytest.raises(PongError, match=r"needs|no return would end"):
        config.changed(**overrides)
    assert config.for_evaluation(**overrides).model_dump() == config.model_dump() | overrides


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"opponent": "external"}, "needs code to drive it"),
        ({"obstacles": "x"}, "obstacles cannot"),
    ],
)
def test_invalid_evaluation_settings(overrides, cause):
    with pytest.raises(PongError, match=cause):
        helpers.make_pg_config().for_evaluation(**overrides)


def test_insufficient_memory(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("keras_pong.system.get_available_memory", lambda: 8e9)
    flags = "--preset", "paper", "--replay-size", "1e7", "--out", tmp_path / "run"
    line = helpers.get_cli_error(capsys, "train-dqn", *flags)
    assert "needs about 30.9 GB" in line and "8.0 GB is available; lower --replay-size" in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--gamma", "0.5"], "--gamma 0.5 conflicts with the run's 0.99"),
        (["--env", "atari"], "--env atari conflicts"),
        (["--preset", "fast"], "--preset fast conflicts"),
        (["--steps", "8"], "can only extend"),
        (["--out", "other"], "drop --out"),
    ],
)
def test_flags_conflict_with_resumed_run(flags, cause, path, capsys):
    assert cause in helpers.get_cli_error(capsys, "train-dqn", "--resume", path.parent, *flags)


def reject_value(value):
    raise ValueError("it must be a known schedule")


def test_custom_validator_message_is_kept():
    class CustomConfig(DQNConfig):
        schedule: Annotated[str, AfterValidator(reject_value)] = "linear"

    with pytest.raises(SettingError, match="schedule cannot be 'linear': it must be a known"):
        CustomConfig()


@pytest.mark.parametrize("value", [True, "ten"])
def test_count_must_be_a_number(value):
    with pytest.raises(SettingError, match=f"^seed cannot be {value!r}: it should be a number$"):
        DQNConfig(seed=value)


def test_subclass_default_precedence():
    class CustomConfig(DQNConfig):
        gamma: float = 0.5

    assert (CustomConfig().gamma, CustomConfig(gamma=0.25).gamma) == (0.5, 0.25)
    assert CustomConfig(gamma=0.25).departures() == {"gamma": 0.25}


def test_log_every_follows_steps():
    assert DQNConfig(preset="paper", steps=3000).log_every == 300
    assert DQNConfig(preset="paper").changed(steps=3000).log_every == 300
    assert DQNConfig(preset="paper", log_every=7).changed(steps=3000).log_every == 7
