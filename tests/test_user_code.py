"""Importing a user's code, and hashing it."""

import os
import subprocess
import sys

import pytest

from keras_pong.errors import SettingError
from keras_pong.user_code import compute_code_hash, import_object

SOURCE = """
import dataclasses
import functools
from math import sin as transform

import keras_pong

SCALE = 0.5
UNUSED = 1


@dataclasses.dataclass
class Schedule:
    duration: int

    def __getitem__(self, step):
        return step / self.duration


def shift(value, offset=1):
    return value + offset


SCHEDULE = Schedule(100)
shift_twice = functools.partial(shift, offset=2)


class Config(keras_pong.DQNConfig):
    weight: float = 0.25


class Custom:
    config_class = Config

    def compute(self, value):
        if value in {"a", "b", "c"}:
            return SCHEDULE[3]
        return transform(shift_twice(value)) * SCALE
"""


@pytest.fixture
def hash_source(tmp_path):
    def compute(source):
        (tmp_path / "custom.py").write_text(source)
        return compute_code_hash(import_object(f"{tmp_path / 'custom.py'}:Custom", "learner"))

    return compute


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("* SCALE", "/ SCALE", id="method"),
        pytest.param("SCALE = 0.5", "SCALE = 0.6", id="global"),
        pytest.param("value + offset", "value - offset", id="helper function"),
        pytest.param("offset=2", "offset=3", id="partial argument"),
        pytest.param("Schedule(100)", "Schedule(200)", id="instance attribute"),
        pytest.param("step / self", "step // self", id="special method"),
        pytest.param("import sin", "import cos", id="library function"),
        pytest.param("0.25", "0.75", id="setting default"),
    ],
)
def test_hash_changes_with_behaviour(old, new, hash_source):
    assert hash_source(SOURCE.replace(old, new)) != hash_source(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    def compute", "    # A comment.\n\n    def compute"),
        ("SCALE =", "\n\nSCALE ="),
        ("UNUSED = 1", "UNUSED = 2"),
    ],
)
def test_hash_ignores_comments_and_unused_code(old, new, hash_source):
    assert hash_source(SOURCE.replace(old, new)) == hash_source(SOURCE)


def test_hash_is_unchanged_by_building_a_config(hash_source):
    assert hash_source(SOURCE + "Config()") == hash_source(SOURCE)


def test_hash_of_keras_objects(hash_source):
    source = (
        "import keras\nclass Custom:\n    parts = keras.losses.Huber({}), keras.layers.Dense(2)"
    )
    first, repeated, other = (hash_source(source.format(delta)) for delta in (1.0, 1.0, 2.0))
    assert first == repeated != other


@pytest.mark.slow
def test_hash_is_stable_across_processes(hash_source, tmp_path):
    expected = hash_source(SOURCE)
    script = (
        f"import sys; sys.path.append({str(tmp_path)!r}); import custom\n"
        "from keras_pong.user_code import compute_code_hash\n"
        "print(compute_code_hash(custom.Custom))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
        == expected
    )


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("{directory}/custom.py", "write FILE.py:NAME"),
        ("{directory}/missing.py:Custom", "missing.py does not exist"),
        ("{directory}/custom.py:Custon", "does not define 'Custon'; did you mean 'Custom'"),
        ("no_such_module:Custom", "is not a .py file or a module"),
    ],
)
def test_invalid_reference(reference, message, tmp_path):
    (tmp_path / "custom.py").write_text("class Custom: pass")
    with pytest.raises(SettingError, match=message):
        import_object(reference.format(directory=tmp_path), "learner")
