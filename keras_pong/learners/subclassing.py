"""Support for a user's subclass of a learner: saving its state, and detecting stale reads."""

import functools
import random
from collections import deque, namedtuple
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_pong.errors import PongError

_SCALARS = (bool, int, float, str, type(None))
_COLLECTIONS: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "deque": deque,
    "set": set,
    "frozenset": frozenset,
}


def get_values(variables: Sequence[keras.Variable]) -> dict[str, np.ndarray]:
    """By index. Integers are stored as int64, because their width depends on the backend."""
    arrays = (np.asarray(variable.numpy()) for variable in variables)
    widened = (each.astype(np.int64) if each.dtype.kind in "iu" else each for each in arrays)
    return {str(index): array for index, array in enumerate(widened)}


def set_values(variables: Sequence[keras.Variable], values: dict[str, np.ndarray]) -> None:
    for index, variable in enumerate(variables):
        variable.assign(values[str(index)])


def get_custom_variables(learner: Any) -> list[keras.Variable]:
    """The variables of the Keras objects among a subclass's attributes."""
    leaves = keras.tree.flatten(list(_get_custom_attributes(learner).values()))
    return [variable for leaf in leaves for variable in _find_variables(leaf) or []]


def get_custom_state(learner: Any) -> dict[str, Any]:
    return {name: _encode(value) for name, value in _get_custom_attributes(learner).items()}


def set_custom_state(learner: Any, state: dict[str, Any]) -> None:
    for name, encoded in state.items():
        is_reserved = name in learner._built_in_attributes or name.startswith("__")
        if is_reserved or encoded["type"] == "constant":
            continue
        try:
            setattr(learner, name, _decode(encoded, getattr(learner, name, None)))
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise PongError(
                f"the saved {type(learner).__name__}.{name} does not fit the present code; create "
                f"objects in __init__, with the shapes that the run had ({error!r})"
            ) from error


class TracingGuard:
    """Compilation freezes each Python value that `compute_loss` reads. This detects a stale one."""

    def __init__(self, learner: Any) -> None:
        self.learner = learner
        self.frozen_values: dict[str, Any] = {}

    def compute_loss(self, batch: Any) -> tuple[Any, dict[str, Any]]:
        """`learner.compute_loss`, recording the numbers and arrays that it reads from `learner`."""
        learner, learner_class = self.learner, type(self.learner)

        def get_attribute(instance: Any, name: str) -> Any:
            value = object.__getattribute__(instance, name)
            if not name.startswith("__") and (snapshot := _take_snapshot(value)) is not None:
                self.frozen_values.setdefault(name, snapshot)
            return value

        recording_class = {"__getattribute__": get_attribute, "__module__": __name__}
        if not learner.config.eager:
            learner.__class__ = type(learner_class.__name__, (learner_class,), recording_class)
        try:
            result = learner.compute_loss(batch)
        finally:
            learner.__class__ = learner_class
        loss, metrics = result if isinstance(result, tuple) else (result, {})
        if shape := tuple(keras.ops.convert_to_tensor(loss).shape):
            raise PongError(f"compute_loss must return a scalar loss, not one of shape {shape}")
        return loss, metrics

    def wrap(self, train_step: Callable[..., Any]) -> Callable[..., Any]:
        def check_and_train(*arguments: Any) -> Any:
            for name, snapshot in self.frozen_values.items():
                if _take_snapshot(getattr(self.learner, name)) != snapshot:
                    raise PongError(
                        f"the loss reads self.{name}, which has changed since the loss was "
                        "compiled; keep it in a keras.Variable, or pass it in batch.extras"
                    )
            return train_step(*arguments)

        return check_and_train


def _get_custom_attributes(learner: Any) -> dict[str, Any]:
    built_in = learner._built_in_attributes
    return {name: value for name, value in vars(learner).items() if name not in built_in}


def _take_snapshot(value: Any) -> Any:
    """A comparable copy of the numbers and arrays in `value`, or None for any other object."""
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, (*_SCALARS, np.generic)):
        return repr(value)
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, dict | list | tuple | deque):
        items = value.values() if isinstance(value, dict) else value
        return [snapshot for snapshot in map(_take_snapshot, items) if snapshot is not None]
    return None


def _find_variables(value: Any) -> list[keras.Variable] | None:
    if isinstance(value, keras.Variable):
        return [value]
    if isinstance(value, keras.random.SeedGenerator):
        return [value.state]
    has_variables = isinstance(value, keras.Layer | keras.Optimizer | keras.Metric)
    return value.variables if has_variables else None


def _encode(value: Any) -> dict[str, Any]:
    """A dictionary of arrays and JSON values. Other objects, such as functions, are not saved."""
    if (variables := _find_variables(value)) is not None:
        return {"type": "variables", "value": get_values(variables)}
    if isinstance(value, np.random.Generator):
        return {"type": "generator", "value": value.bit_generator.state}
    if isinstance(value, random.Random):
        return {"type": "random", "value": value.getstate()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        kind = "array" if isinstance(value, np.ndarray) else "number"
        return {"type": kind, "value": np.asarray(value)}
    if isinstance(value, _SCALARS):
        return {"type": "scalar", "value": value}
    if isinstance(value, dict):
        keys, values = _encode(list(value)), _encode(list(value.values()))
        return {"type": "dict", "keys": keys, "value": values}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {"type": "namedtuple", "fields": value._fields, "value": _encode(tuple(value))}
    if type(value) in _COLLECTIONS.values():
        items = {str(index): _encode(item) for index, item in enumerate(value)}
        return {"type": type(value).__name__, "value": items, "maxlen": getattr(value, "maxlen", 0)}
    if hasattr(value, "get_state") and hasattr(value, "set_state"):
        return {"type": "object", "value": value.get_state()}
    return {"type": "constant"}


def _decode(encoded: dict[str, Any], current: Any) -> Any:
    """The saved value. `current`, from `__init__`, is updated in place where it has variables."""
    value: Any = encoded.get("value")
    match encoded["type"]:
        case "variables":
            variables = _find_variables(current) or []
            if len(variables) != len(value):
                raise ValueError(f"it has {len(variables)} variables, and {len(value)} were saved")
            set_values(variables, value)
        case "random":
            current = current or random.Random()
            current.setstate((value[0], tuple(value[1]), value[2]))
        case "namedtuple":
            make = getattr(current, "_make", None) or _make_tuple_class(*encoded["fields"])._make
            return make(_decode(value, current))
        case "constant" if current is None:
            raise TypeError("it holds an object that has no get_state and set_state")
        case "generator":
            current = current or np.random.default_rng()
            current.bit_generator.state = value
        case "object":
            current.set_state(value)
        case "array" | "scalar":
            return value
        case "number":
            return value[()]
        case "dict":
            current = {} if current is None else current
            keys = _decode(encoded["keys"], None)
            values = _decode(value, [current.get(key) for key in keys])
            current.clear()  # in place, so that a defaultdict or a Counter keeps its type
            for key, item in zip(keys, values, strict=True):
                current[key] = item
        case name if name in _COLLECTIONS:
            existing = dict(enumerate(current or ()))
            items = [_decode(value[str(i)], existing.get(i)) for i in range(len(value))]
            return deque(items, encoded["maxlen"]) if name == "deque" else _COLLECTIONS[name](items)
    return current


@functools.cache
def _make_tuple_class(*fields: str) -> Any:
    """A checkpoint names no class, so a named tuple is restored with only its fields."""
    return namedtuple("RestoredTuple", fields)
