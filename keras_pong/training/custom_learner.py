"""Checking a user's learner class against a run's settings, and describing it in config.json."""

from __future__ import annotations  # Keras is not imported with this module

from typing import TYPE_CHECKING, Any

from keras_pong import backend
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.registry import get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import config_file
from keras_pong.storage.config_file import CustomLearner
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.user_code import compute_code_hash

if TYPE_CHECKING:
    from keras_pong.learners.base import Learner

# The flags that are not settings, and the other keys of config.json.
_RESERVED_NAMES = {"out", "resume", "config", "learner", "help", "format_version"}
_RESERVED_NAMES |= config_file.RunMetadata.model_fields.keys()


def get_config_class(base_class: type[RunConfig], learner_class: Any) -> type[RunConfig]:
    """The more derived of `base_class` and the learner's `config_class`."""
    if learner_class is None:
        return base_class
    backend.start_backend()
    from keras_pong.learners.base import Learner

    if not (isinstance(learner_class, type) and issubclass(learner_class, Learner)):
        template = (
            "{field} must be a subclass of keras_pong.DQN, PolicyGradient or Learner, not {value!r}"
        )
        raise SettingError("learner", learner_class, template)
    name, own_class = learner_class.__name__, learner_class.config_class
    for method in "act", "compute_loss":
        is_replaced = method == "compute_loss" and learner_class.train is not Learner.train
        if getattr(learner_class, method) is getattr(Learner, method) and not is_replaced:
            raise PongError(f"{name} must implement the method {method}")
    if reserved := sorted(own_class.model_fields.keys() & _RESERVED_NAMES):
        raise PongError(f"{own_class.__name__} cannot have a setting named {reserved[0]!r}")
    if issubclass(base_class, own_class):
        return base_class
    if not issubclass(own_class, base_class):
        if not hasattr(own_class, "learner"):
            raise PongError(f"{name}.config_class must be a subclass of DQNConfig or PGConfig")
        raise PongError(
            f"{name} needs a {own_class.__name__}, not a {base_class.__name__}; use that class, "
            f"or train_{own_class.learner}.py"
        )
    return own_class


def adapt_config(config: RunConfig, learner_class: type[Learner] | None) -> RunConfig:
    """`config` as an instance of the learner's `config_class`, with its defaults."""
    config_class = get_config_class(type(config), learner_class)
    if not is_custom(learner_class) and (custom := config_file.split_settings(config)[1]):
        template = "{field} must be given too: the built-in one has no setting {names}"
        raise SettingError("learner", None, template, names=", ".join(custom))
    if config_class is type(config):
        return config
    # A value that came from the preset yields to a default that `config_class` declares.
    values = config.model_dump(exclude=set(config_class.get_declared_defaults()))
    values |= config.departures() | {"target": config.target}
    return config_class(**values)


def restore_config(directory: RunDirectory, learner_class: type[Learner] | None) -> RunConfig:
    """The run's settings, including its custom learner's. That class must be given again."""
    config, saved = directory.read_config(), directory.read_metadata().custom_learner
    config_class = get_config_class(type(config), learner_class)
    check_same_learner(saved, learner_class, directory.path)
    return config_class(**config.model_dump() | saved.settings) if saved else config


def check_same_learner(saved: CustomLearner | None, learner_class: Any, source: Any) -> None:
    name = learner_class.__name__ if is_custom(learner_class) else None
    if name != (saved.name if saved else None):
        template = "{source} is a run of the built-in learner; drop {field}"
        if saved:
            template = "{source} is a run of the learner {saved}; give that class as {field}"
        raise SettingError("learner", name, template, source=source, saved=saved and saved.name)


def describe_learner(config: RunConfig, learner_class: Any) -> CustomLearner | None:
    if not is_custom(learner_class):
        return None
    name, (built_in, custom) = learner_class.__name__, config_file.split_settings(config)
    try:
        get_learner_spec(config).config_class(**built_in)
    except PongError as error:
        context = f"the run would not open without {name}, so add a setting with a new name"
        raise error.add_context(context) from None
    code_hashes = (compute_code_hash(learner_class),)
    return CustomLearner(name=name, code_hashes=code_hashes, settings=custom)


def resolve_class(config: RunConfig, learner_class: type[Learner] | None) -> type[Learner]:
    return learner_class or get_learner_spec(config).load_class()


def is_custom(learner_class: type[Learner] | None) -> bool:
    return learner_class is not None and not learner_class.__module__.startswith("keras_pong.")
