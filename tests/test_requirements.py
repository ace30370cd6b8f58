"""The declared requirements can be met on each supported system, and match what the code uses."""

import re
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_opencv_bound_admits_last_wheel_for_macos_14_on_arm():
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    (requirement,) = (Requirement(line) for line in lines if line.startswith("opencv"))
    assert requirement.specifier.contains("5.0")


def test_optimizers_use_no_private_keras_attribute():
    """Keras has no upper bound, so any release may change those."""
    for name in "backend/tensorflow_backend.py", "core/optimizers.py":
        source = (ROOT / "keras_pong" / name).read_text(encoding="utf-8")
        assert "keras.optimizers.Optimizer)" in source
        assert re.findall(r"self\._\w+|keras\.src", source) == []
