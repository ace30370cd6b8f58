"""Reading and writing `.keras` files. The archive's comment holds the step of the weights."""

from __future__ import annotations  # Keras is not imported with this module

import hashlib
import json
import re
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_pong import backend
from keras_pong.errors import PongError

if TYPE_CHECKING:
    import keras


class UnloadableModelError(PongError):
    """Keras refused the file. `__cause__` is its exception."""


def write_model(path: Path, model: keras.Model, step: int | None = None) -> None:
    """Not atomic: use it with `keras_pong.storage.files`."""
    model.save(path)
    if step is not None:
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = f"step {step}".encode()


def read_model(path: Path) -> keras.Model:
    """Load a model in Keras's safe mode, which runs no code from the file."""
    with _open_archive(path) as archive:
        if archive.testzip() is not None:  # Keras does not verify the checksums
            raise zipfile.BadZipFile
    backend.start_backend()
    import keras

    try:
        # `enable_unsafe_deserialization` overrides `safe_mode`, but only on its own thread.
        with (
            backend.isolate_keras(),
            warnings.catch_warnings(action="ignore"),
            ThreadPoolExecutor(1) as pool,
        ):
            # Absolute, because Keras downloads names that look like URLs. Not resolved, because a
            # link could then select an older, less guarded format by its suffix.
            options = {"compile": False, "safe_mode": True}
            return pool.submit(keras.saving.load_model, path.absolute(), **options).result()
    except Exception as error:  # Keras raises a dozen types, one for each layer of the format
        message = f"{path} is damaged or not safe to open: {_summarize_error(error)}"
        raise UnloadableModelError(message) from error


def read_step(path: Path) -> int | None:
    """The training step at which the model was saved. None for a file of format 1."""
    with _open_archive(path) as archive:
        match = re.fullmatch(rb"step (\d+)", archive.comment)
    return int(match[1]) if match else None


def compute_architecture_hash(path: Path) -> str:
    """A hash of the layers and their configuration, but not of their names or weights."""

    def drop_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        ignored = ("name", "shared_object_id", "keras_history", "input_layers", "output_layers")
        return {key: value for key, value in pairs if key not in ignored}

    with _open_archive(path) as archive:
        architecture = json.loads(archive.read("config.json"), object_pairs_hook=drop_names)
    return hashlib.sha256(json.dumps(architecture, sort_keys=True).encode()).hexdigest()[:12]


def serialize_model(model: keras.Model) -> bytes:
    with _make_temporary_path() as path:
        write_model(path, model)
        return path.read_bytes()


def deserialize_model(data: bytes) -> keras.Model:
    with _make_temporary_path() as path:
        path.write_bytes(data)
        return read_model(path)


def copy_model(model: keras.Model) -> keras.Model:
    """A copy made by saving and loading, so that a model that cannot be loaded fails early."""
    try:
        return deserialize_model(serialize_model(model))
    except (UnloadableModelError, NotImplementedError, TypeError) as error:  # the last two: saving
        reason = _summarize_error(error.__cause__ or error)
        raise PongError(
            "the network could not be saved and loaded again; use built-in layers other than "
            f"Lambda, or register your own with Keras ({reason})"
        ) from None


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise PongError(f"{path} is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError:
        raise PongError(f"{path} is damaged: it is not an intact .keras file") from None


@contextmanager
def _make_temporary_path() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, "model.keras")


def _summarize_error(error: BaseException) -> str:
    return str(error).strip().split("\n")[0][:160]
