"""A user's learner, network, environment and initial weights: loading, hashing and sending them."""

import dataclasses
import hashlib
import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from keras_pong import backend, user_code
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.studies.hashes import CodeHashes

type KerasObjects = list[tuple[str, Any]]  # registered names and objects; a later one wins


@dataclass(frozen=True)
class CustomCode:
    """What a run needs beyond its settings and this package."""

    learner: Any = None
    network: Any = None
    registration: Registration | None = None  # of a Gymnasium environment
    hashes: CodeHashes = field(default_factory=dict)  # of those, and of any initial weights
    keras_objects: KerasObjects = field(default_factory=list)  # as its files registered them


class CodeLoader:
    """Resolves the references in one study file, importing each of them once."""

    def __init__(self, directory: Path, learner: Any = None, network: Any = None) -> None:
        """`learner` and `network` come from Python: one object, or a mapping from names."""
        self.directory = directory
        self.arguments = {"learner": learner, "network": network}
        self._cache: dict[tuple[str, str], Any] = {}
        self._keras_objects: dict[tuple[str, str], KerasObjects] = {}

    def get_named_objects(self, setting: str) -> Mapping[str, Any]:
        argument = self.arguments[setting]
        if argument is None or isinstance(argument, Mapping):
            return argument or {}
        if isinstance(argument, str):
            template = "{field} cannot be {value!r}: pass the object, or name it in the study file"
            raise SettingError(setting, argument, template)
        return {getattr(argument, "__name__", type(argument).__name__): argument}

    def load_object(self, setting: str, reference: Any) -> Any:
        """The object that `reference` names, or None if it can only be a built-in name."""
        if not isinstance(reference, str):
            return None
        if ":" not in reference:
            return self.get_named_objects(setting).get(reference)
        if (setting, reference) not in self._cache:
            backend.start_backend()  # before the file imports Keras
            with self._resolve_reference(reference) as resolved:
                self._cache[setting, reference] = user_code.import_object(resolved, setting)
            self._keras_objects[setting, reference] = _list_keras_objects()
        return self._cache[setting, reference]

    def get_keras_objects(self, setting: str, reference: Any) -> KerasObjects:
        """Keras's registry as `load_object` left it. A later import can replace its classes."""
        return self._keras_objects.get((setting, str(reference)), [])

    def register_env(self, reference: str) -> str:
        """The id in FILE.py:ID, which is registered as that file defines it."""
        if ("env", reference) not in self._cache:
            with self._resolve_reference(reference) as resolved:
                gymnasium_id = user_code.import_env(resolved)
                if gymnasium_id not in gymnasium.registry:
                    template = "{field} is {value!r}, but importing that does not register {name!r}"
                    raise SettingError("env", reference, template, name=gymnasium_id)
                self._cache["env", reference] = get_registration(gymnasium_id)
        registration = self._cache["env", reference]
        gymnasium.registry[registration.id] = registration
        return registration.id

    def find_agent(self, name: str) -> RunDirectory:
        """A run directory relative to the study file, or a shipped agent."""
        path = self.directory / Path(name).expanduser()
        directory = RunDirectory.find(path if path.exists() else name)
        return RunDirectory(directory.path.resolve())

    @contextmanager
    def _resolve_reference(self, reference: str) -> Iterator[str]:
        source, _, name = reference.rpartition(":")
        directory = self.directory
        if source.lower().endswith(".py"):
            path = self.directory / Path(source).expanduser()
            source, directory = str(path), path.parent
        sys.path.append(str(directory))  # for a MODULE:NAME, or an entry point, beside the file
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")
                yield f"{source}:{name}"
        finally:
            sys.path.remove(str(directory))


def get_registration(gymnasium_id: str) -> Registration:
    """With the entry point as an object, so that a worker need not import the user's module."""
    registration = gymnasium.registry[gymnasium_id]
    if not isinstance(registration.entry_point, str):
        return registration
    try:
        creator: Any = load_env_creator(registration.entry_point)
    except (ImportError, AttributeError) as error:
        template = "{field} {value} cannot be created: {reason}"
        raise SettingError("env", gymnasium_id, template, reason=error) from error
    return dataclasses.replace(registration, entry_point=creator)


def compute_env_hash(registration: Registration) -> str:
    wrappers = [(each.entry_point, each.kwargs) for each in registration.additional_wrappers]
    options = registration.kwargs, registration.max_episode_steps, wrappers
    return user_code.compute_code_hash((registration.entry_point, options))


def compute_weights_hash(directory: RunDirectory) -> str:
    path = directory.get_model_path()
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    except OSError as error:
        raise PongError(f"cannot read {path}: {error.strerror}") from None


def serialize_arm(config: RunConfig, code: CustomCode) -> tuple[bytes, bytes]:
    """Pickles that contain the user's code itself, for a process that cannot import it."""
    keras_objects = []
    if (code.learner or code.network) is not None:
        keras_objects = _list_keras_objects() + code.keras_objects
    with ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and _is_user_module(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(keras_objects), cloudpickle.dumps((config, code))
        except Exception as error:  # any `__reduce__` can raise anything
            raise PongError(f"its code cannot be sent to a worker process: {error}") from error


def deserialize_arm(pickles: tuple[bytes, bytes]) -> tuple[RunConfig, CustomCode]:
    """Also repeats the registrations with Keras and Gymnasium. The backend must be started."""
    import keras

    # Saving a model looks up the name of a class, and only registration records that direction.
    for full_name, keras_object in pickle.loads(pickles[0]):
        keras.saving.get_custom_objects()[full_name] = keras_object
        package, separator, name = full_name.partition(">")
        if separator:
            keras.saving.register_keras_serializable(package, name)(keras_object)
    config, code = pickle.loads(pickles[1])
    if code.registration is not None:
        gymnasium.registry[code.registration.id] = code.registration
    return config, code


def _list_keras_objects() -> KerasObjects:
    keras = sys.modules.get("keras")
    return list(keras.saving.get_custom_objects().items()) if keras else []


def _is_user_module(name: str, module: Any) -> bool:
    package = name.partition(".")[0]
    if type(module) is not ModuleType or vars(module).get("__name__") != name:
        return False
    file = str(vars(module).get("__file__"))
    is_installed = "site-packages" in file or "dist-packages" in file
    is_library = is_installed or package == "keras_pong" or package in sys.stdlib_module_names
    return file.lower().endswith(".py") and not is_library
