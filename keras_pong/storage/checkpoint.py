"""The checkpoint file: nested dictionaries of arrays and JSON values, with no pickle.

It is one Zstandard stream with a checksum: a line of JSON, then the bytes of each array that the
line lists. Frames are mostly background, so a replay buffer compresses well.
"""

import io
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from keras_pong.errors import PongError
from keras_pong.storage import migrations

_MAX_HEADER_BYTES = 1 << 28
_STEP_KEYS = {1: "trainer/learner/steps", 2: "learner/step_count"}  # by format version
_DECODING_ERRORS = (zstandard.ZstdError, EOFError, ValueError, KeyError, TypeError, AttributeError)


class DamagedCheckpointError(PongError):
    """The checkpoint cannot be read, or does not match the run's settings."""


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Not atomic: use it with `keras_pong.storage.files`."""
    leaves = _flatten(state)
    arrays = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, np.ndarray)}
    header = {
        "format_version": migrations.FORMAT_VERSION,
        "values": {key: leaf for key, leaf in leaves.items() if key not in arrays},
        "arrays": [[key, array.dtype.str, list(array.shape)] for key, array in arrays.items()],
    }
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with path.open("wb") as file, compressor.stream_writer(file, closefd=False) as stream:
        stream.write(json.dumps(header, default=_convert_number).encode() + b"\n")
        for array in arrays.values():
            stream.write(_get_bytes(np.ascontiguousarray(array)))


def read_checkpoint(path: Path, max_bytes: float = math.inf) -> dict[str, Any]:
    """The saved state, in the current format. Its arrays may total at most `max_bytes`."""
    try:
        with _open_stream(path) as (header, stream):
            layouts = [(key, np.dtype(dtype), shape) for key, dtype, shape in header["arrays"]]
            if any(dtype.kind not in "biufV" or dtype.hasobject for _, dtype, _ in layouts):
                raise ValueError("an array is not numeric")
            byte_count = sum(abs(math.prod(shape)) * dtype.itemsize for _, dtype, shape in layouts)
            if byte_count > max_bytes:
                raise ValueError("its arrays are too large, unless config.json was edited")
            arrays = {key: np.empty(shape, dtype) for key, dtype, shape in layouts}
            for array in arrays.values():
                if stream.readinto(_get_bytes(array)) != array.nbytes:
                    raise EOFError("it is truncated")
            stream.read(1)  # reaching the end verifies the checksum
        state = _unflatten(header["values"] | arrays)
        return migrations.migrate_checkpoint(state, header.get("format_version", 1))
    except _DECODING_ERRORS as error:
        raise DamagedCheckpointError(f"{path} is damaged: {error}") from None


def read_step(path: Path) -> int | None:
    """The step of the checkpoint, without reading its arrays. None if that cannot be read."""
    try:
        with _open_stream(path) as (header, _):
            step = header["values"][_STEP_KEYS[header.get("format_version", 1)]]
    except (OSError, *_DECODING_ERRORS):
        return None
    return step if isinstance(step, int) and step >= 0 else None


def count_bytes(state: dict[str, Any]) -> int:
    return sum(leaf.nbytes for leaf in _flatten(state).values() if isinstance(leaf, np.ndarray))


def find_mismatch(state: dict[str, Any], template: dict[str, Any]) -> str | None:
    """The first key of `template` that `state` lacks, or has with another type or shape."""
    leaves = _flatten(state)
    for key, expected in _flatten(template).items():
        if not isinstance(expected, dict) and _describe(leaves.get(key)) != _describe(expected):
            return key
    return None


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[Any, io.BufferedReader]]:
    """The line of JSON, and the stream at the start of the arrays."""
    with zstandard.open(path, "rb") as raw:
        stream = io.BufferedReader(raw)
        yield json.loads(stream.readline(_MAX_HEADER_BYTES)), stream


def _describe(leaf: Any) -> Any:
    return (leaf.dtype, leaf.shape) if isinstance(leaf, np.ndarray) else type(leaf)


def _convert_number(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise PongError(f"get_state returned a {type(value).__name__}, which cannot be saved there")
    return value.item()


def _get_bytes(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _flatten(state: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    leaves: dict[str, Any] = {}
    for key, value in state.items():
        is_branch = isinstance(value, dict) and value
        leaves |= _flatten(value, f"{prefix}{key}/") if is_branch else {prefix + key: value}
    return leaves


def _unflatten(leaves: dict[str, Any]) -> dict[str, Any]:
    state: dict[str, Any] = {}
    for key, leaf in leaves.items():
        *parents, name = key.split("/")
        branch = state
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = leaf
    return state
