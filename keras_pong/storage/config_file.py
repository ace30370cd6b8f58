"""config.json: every setting of a run, the format's version, and what trained the run."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from keras_pong.config.settings import Settings
from keras_pong.errors import PongError
from keras_pong.learners.registry import LEARNER_SPECS, get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import files, migrations
from keras_pong.version import __version__

_LIBRARIES = ("tensorflow", "tensorflow-cpu", "jax", "keras", "gymnasium", "ale-py", "numpy")


class CustomLearner(Settings):
    """A description of a user's learner class. It is never used to import anything."""

    name: str
    code_hashes: tuple[str, ...]  # one for each version of the code that trained the run
    settings: dict[str, Any]  # those that the built-in config class does not have


class RunMetadata(Settings):
    versions: dict[str, str] = {}  # noqa: RUF012  # of the libraries that started the run
    resumed_versions: tuple[dict[str, str], ...] = ()  # any others that continued it
    custom_learner: CustomLearner | None = None


class ConfigFile(NamedTuple):
    learner: str | None
    values: dict[str, Any]  # of the built-in settings, not yet validated
    metadata: RunMetadata


def get_versions() -> dict[str, str]:
    versions = {"keras-pong": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        for distribution in metadata.distributions(name=name):
            versions[name] = distribution.version
    return versions


def split_settings(config: RunConfig) -> tuple[dict[str, Any], dict[str, Any]]:
    """The JSON values of the built-in settings, and of those that a user's subclass adds."""
    values, built_in = config.model_dump(mode="json"), get_learner_spec(config).config_class
    custom = {name: values.pop(name) for name in list(values) if name not in built_in.model_fields}
    return values, custom


def format_config(config: RunConfig, run_metadata: RunMetadata) -> str:
    header = {"format_version": migrations.FORMAT_VERSION, "learner": config.learner}
    header |= run_metadata.model_dump(mode="json", exclude_defaults=True)
    return json.dumps(header | split_settings(config)[0], indent=2) + "\n"


def read_config(path: Path) -> RunConfig:
    """As an instance of a built-in class, even for the run of a custom learner."""
    learner, values, _ = read_config_file(path)
    if learner is None:
        raise PongError(f"{path} does not say which 'learner' it is for")
    try:
        return LEARNER_SPECS[learner].config_class(**values)
    except PongError as error:
        raise PongError(f"{path}: {error}") from None  # it has keys, not flags


def read_config_file(path: Path) -> ConfigFile:
    text = files.read_text(path)
    try:
        values = json.loads(text, object_pairs_hook=_reject_duplicates)
    except (ValueError, RecursionError) as error:
        raise PongError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise PongError(f"{path} must hold one JSON object of settings")
    version = str(values.pop("format_version", migrations.FORMAT_VERSION)).removesuffix(".0")
    if version not in map(str, range(1, migrations.FORMAT_VERSION + 1)):
        raise PongError(
            f"{path} has format version {version}, and this keras-pong reads up to version "
            f"{migrations.FORMAT_VERSION}; a newer file needs a newer keras-pong"
        )
    learner = values.pop("learner", None)
    if learner not in (None, *LEARNER_SPECS):
        names = " or ".join(map(repr, LEARNER_SPECS))
        raise PongError(f"{path}: 'learner' must be {names}, not {learner!r}")
    header = {key: values.pop(key) for key in RunMetadata.model_fields if key in values}
    try:
        run_metadata = RunMetadata(**header)
    except PongError as error:
        raise PongError(f"{path}: {error}") from None
    values = migrations.migrate_settings(learner, values, int(version))
    return ConfigFile(learner, values, run_metadata)


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"{key!r} is given twice")
        values[key] = value
    return values
