"""What identifies a run."""

from functools import partial

import keras
import pytest
from study_helpers import append_text, copy_package_source

from keras_pong.studies import hashes
from keras_pong.user_code import compute_code_hash


def test_stored_keys_are_stable():
    settings, code = {"gamma": 0.5, "seed": 1}, {"package": "abc", "dqn": "def"}
    assert hashes.compute_run_key("dqn", settings, code) == "dqn-04c56fe70f55"
    assert hashes.compute_arm_key(settings, code) == "f90771389a06"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("learners/dqn/learner.py", "DQN.update = print", {"dqn"}),
        ("learners/policy_gradient/learner.py", "x = 1", {"pg"}),
        ("core/losses.py", "x = 1", {"package"}),
        ("envs/simulator/rules.py", "x = 1", {"package"}),
        ("studies/probes.py", "x = 1", {"probes"}),
        ("core/losses.py", '\n# A comment\n"""A docstring."""\n', set()),
        ("plotting/curves.py", "x = 1", set()),
        ("cli/study.py", "x = 1", set()),
        ("learners/dqn/presets.py", "x = 1", set()),
        ("learners/presets.py", "x = 1", set()),
    ],
)
def test_source_hashes_follow_edits(tmp_path, monkeypatch, name, text, expected):
    source = copy_package_source(tmp_path, monkeypatch)
    before = hashes.compute_source_hashes()
    append_text(source / name, text)
    assert {key for key, _ in hashes.compute_source_hashes().items() - before.items()} == expected


def test_object_hash_of_partial():
    first, second, third = (compute_code_hash(partial(round, ndigits=n)) for n in (1, 1, 2))
    assert first == second != third


def test_object_hash_of_layer():
    def compute_hash(units, value, trainable):
        layer = keras.layers.Dense(units, trainable=trainable)
        model = keras.Sequential([keras.Input((2,)), layer])
        layer.set_weights([weight * 0 + value for weight in layer.get_weights()])
        return compute_code_hash(model)

    assert compute_hash(3, 0, True) == compute_hash(3, 1, True) != compute_hash(4, 0, True)
    assert compute_hash(3, 0, False) == compute_hash(3, 0, False) != compute_hash(3, 1, False)


def test_hash_covers_weights_of_a_model_that_a_function_applies():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])

    def network(inputs):
        return model(inputs)

    before = compute_code_hash(network), compute_code_hash(model)
    model.weights[0].assign([[3], [4]])
    assert compute_code_hash(network) != before[0]
    assert compute_code_hash(model) == before[1]  # a run reinitializes this one
