"""The training logs of this project's published studies, in a file that ships with the package."""

import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_pong.config.metrics import Columns
from keras_pong.envs.published_curves import REFERENCE_DIRECTORY
from keras_pong.errors import PongError, suggest_name
from keras_pong.learners.registry import LEARNER_SPECS
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.files import atomic_write

LOGS_PATH = REFERENCE_DIRECTORY / "study_logs.json.gz"
SIGNIFICANT_DIGITS = 4

type ArmLogs = Sequence[tuple[RunConfig, Columns]]  # one item for each seed


def load_published_arm(name: str) -> ArmLogs | None:
    """`name` is STUDY:ARM, or a STUDY that has one arm. None if no such study is published."""
    study_name, _, arm_name = name.partition(":")
    if (arms := _read_studies().get(study_name)) is None:
        return None
    if not arm_name and len(arms) == 1:
        (arm_name,) = arms
    if arm_name not in arms:
        names = [f"{study_name}:{each}" for each in arms]
        hint = arm_name and suggest_name(name, names)
        raise PongError(f"{name} is not a published arm{hint or f'; choose {", ".join(names)}'}")
    arm = arms[arm_name]
    config_class = LEARNER_SPECS[arm["learner"]].config_class
    return [
        (
            config_class(**arm["settings"], seed=int(seed)),
            {column: np.array(values, float) for column, values in log.items()},
        )
        for seed, log in arm["logs"].items()
    ]


def write_published_arms(studies: Mapping[str, Mapping[str, ArmLogs]]) -> None:
    """`studies` has the arms of each study. The file is unchanged if its contents would be."""
    values = {
        study_name: {name: _encode_arm(logs) for name, logs in arms.items()}
        for study_name, arms in studies.items()
    }
    if not LOGS_PATH.is_file() or values != _read_studies():
        with atomic_write(LOGS_PATH) as partial:
            partial.write_bytes(gzip.compress(json.dumps(values, separators=(",", ":")).encode()))


def _read_studies() -> dict[str, Any]:
    return json.loads(gzip.decompress(LOGS_PATH.read_bytes()))


def _encode_arm(logs: ArmLogs) -> dict[str, Any]:
    config = logs[0][0]
    return {
        "learner": config.learner,
        "settings": config.model_dump(mode="json", exclude={"seed"}),
        "logs": {
            str(each.seed): {name: list(map(_round, column)) for name, column in columns.items()}
            for each, columns in logs
        },
    }


def _round(value: float) -> float | None:
    if not np.isfinite(value):
        return None
    return int(value) if value.is_integer() else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
