"""Errors that each front end formats itself."""

import pickle

import pytest

from keras_pong import DQNConfig
from keras_pong.config.settings import format_flag
from keras_pong.errors import PongError, SettingError, suggest_name


def make_error():
    return SettingError(
        "batch_size", 9, "{field} {value} exceeds {replay_size} {limit:,}", limit=1000
    )


def test_setting_error_formats_names():
    error = make_error()
    assert (error.field, error.value) == ("batch_size", 9)
    assert str(error) == "batch_size 9 exceeds replay_size 1,000"
    assert error.format_message(format_flag) == "--batch-size 9 exceeds --replay-size 1,000"


def test_braces_in_user_text_are_literal():
    error = SettingError("env", "{a}", "{field} {value}: {reason}", reason="{0} }").add_context(
        "{b}/{"
    )
    assert error.format_message(format_flag) == "{b}/{: --env {a}: {0} }"
    assert PongError("{a}").add_context("{b}").format_message(format_flag) == "{b}: {a}"


@pytest.mark.parametrize("name", ["env", "preset", "seed", "network"])
def test_braces_in_a_setting_value(name):
    with pytest.raises(SettingError, match=rf"^{name} cannot be '\{{x\}}\{{'"):
        DQNConfig(**{name: "{x}{"})


def test_setting_error_is_picklable():
    restored = pickle.loads(pickle.dumps(make_error()))
    assert (type(restored), vars(restored)) == (SettingError, vars(make_error()))


def test_suggest_name():
    assert suggest_name("gama", ["gamma", "seed"]) == "; did you mean 'gamma'?"
    assert suggest_name("xyz", ["gamma", "seed"]) == ""
