"""Importing the code that a user names in a command, and identifying code by a hash.

Names come only from the caller. Nothing here is ever given a name from a run's files.
"""

import functools
import hashlib
import importlib
import importlib.util
import json
import site
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from keras_pong.errors import SettingError, suggest_name

_LIBRARY_PATHS = (
    *(sysconfig.get_paths()[key] for key in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def import_source(source: str, setting: str) -> types.ModuleType:
    """The module in the file `source`, or if that is not a .py file, the module of that name."""
    if not source.lower().endswith(".py"):
        try:
            return importlib.import_module(source)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            template = "{field}: {value!r} is not a .py file or a module ({reason})"
            raise SettingError(setting, source, template, reason=error) from None
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise SettingError(setting, source, "{field}: the file {value} does not exist")
    # The file's own stem could shadow a library, as random.py would.
    name = "_keras_pong_user_" + hashlib.sha256(bytes(path)).hexdigest()[:8]
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the files beside it
    try:
        # Compiled from source, because cached bytecode misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module


def import_object(reference: str, setting: str) -> Any:
    """The object that `reference` names, as FILE.py:NAME or MODULE:NAME."""
    source, _, name = reference.rpartition(":")
    if not (source and name.isidentifier()):
        raise SettingError(setting, reference, "{field} cannot be {value!r}: write FILE.py:NAME")
    members = vars(import_source(source, setting))
    if name not in members:
        template = "{field}: {source} does not define {name!r}{hint}"
        hint = suggest_name(name, members)
        raise SettingError(setting, reference, template, source=source, name=name, hint=hint)
    return members[name]


def import_env(reference: str) -> str:
    """The id in `reference`, after importing the FILE.py or MODULE before any colon."""
    source, _, gymnasium_id = reference.rpartition(":")
    if source:
        import_source(source, "env")
    return gymnasium_id


def compute_code_hash(definition: Any) -> str:
    """A hash of a class or function, and of the user's definitions and constants that it uses.

    It reads bytecode, so it covers a notebook's cells and ignores comments. Installed libraries
    and this package count by name only.
    """
    return hashlib.sha256(_describe(definition, {}).encode()).hexdigest()[:12]


def _describe(value: Any, visited: dict[int, tuple[int, Any]]) -> str:
    def describe_all(*values: Any) -> str:
        return "(" + ",".join(_describe(each, visited) for each in values) + ")"

    match value:  # equal values have one description, whether or not they are one object
        case bool() | int() | float() | complex() | str() | bytes() | None:
            return repr(value)
        case np.generic() | np.dtype() | range() | slice() | PurePath():
            return repr(value)
        case np.ndarray():
            return describe_all(value.shape, hashlib.sha256(value.tobytes()).hexdigest())
        case tuple():
            return describe_all(*value)
        case set() | frozenset():
            return describe_all(*sorted(value, key=repr))
        case types.CodeType():
            return describe_all(value.co_code, value.co_consts, value.co_names)
        case types.FunctionType() | type() | types.ModuleType() if _is_library(value):
            return value.__name__
    if id(value) in visited:
        return f"visited {visited[id(value)][0]}"
    visited[id(value)] = len(visited), value  # the reference keeps the id unique
    return describe_all(*_get_components(value, is_root=len(visited) == 1))


def _get_components(value: Any, is_root: bool) -> Iterable[Any]:
    """The objects that determine the behaviour of `value`."""
    match value:
        case list() | deque():
            return value
        case dict():
            return value.items()
        case staticmethod() | classmethod():
            return [value.__func__]
        case types.MethodType():
            return value.__func__, value.__self__
        case property():
            return value.fget, value.fset
        case functools.partial():
            return value.func, value.args, value.keywords
        case types.FunctionType():
            names = sorted(_find_names(value.__code__) & value.__globals__.keys())
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__code__, defaults, cells, *map(value.__globals__.get, names)
        case type() | types.ModuleType():
            members = [pair for pair in sorted(vars(value).items()) if _is_definition(*pair)]
            fields = {}
            if isinstance(value, type) and issubclass(value, BaseModel):
                fields = value.model_fields
            field_defaults = {name: field.default for name, field in fields.items()}
            return getattr(value, "__bases__", ()), members, field_defaults
    cls = type(value)
    if any(base.__module__.startswith("keras.") for base in cls.__mro__):
        # A run reinitializes the trainable weights of a model that it is given directly.
        weights = getattr(value, "non_trainable_weights" if is_root else "weights", ())
        with suppress(TypeError, NotImplementedError):
            return cls, _describe_keras_config(value), [np.asarray(each) for each in weights]
    if isinstance(value, types.SimpleNamespace | BaseModel) or not _is_library(cls):
        slots = [getattr(value, name, None) for name in getattr(cls, "__match_args__", ())]
        return cls, getattr(value, "__dict__", None), slots
    return cls, *(getattr(value, name, None) for name in ("__name__", "func", "__wrapped__"))


def _is_definition(name: str, member: Any) -> bool:
    """False for the metadata that Python and libraries add to a class or a module."""
    if name.startswith("__"):
        return isinstance(member, types.FunctionType) and not name.startswith("__annotate")
    return not name.startswith("_abc")


def _describe_keras_config(value: Any) -> str:
    """Keras numbers its default names in order of creation, so each name becomes an index."""
    indices: dict[str, int] = {}

    def collect_name(config: dict[str, Any]) -> dict[str, Any]:
        config.pop("shared_object_id", None)
        if isinstance(config.get("name"), str):
            indices.setdefault(config["name"], len(indices))
        return config

    text = json.dumps(sys.modules["keras"].saving.serialize_keras_object(value))
    text = json.dumps(json.loads(text, object_hook=collect_name))
    for name, index in indices.items():
        text = text.replace(json.dumps(name), str(index))
    return text


def _find_names(code: types.CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_find_names, nested))


def _is_library(definition: Any) -> bool:
    is_module = isinstance(definition, types.ModuleType)
    name = definition.__name__ if is_module else definition.__module__ or ""
    package = name.partition(".")[0]
    if package == "keras_pong" or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and file.startswith(_LIBRARY_PATHS)
