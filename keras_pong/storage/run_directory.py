"""A run directory: the names of its files, reading them, and the lock for writing them."""

import itertools
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from keras_pong.config.metrics import Row
from keras_pong.errors import PongError, SettingError, suggest_name
from keras_pong.learners.run_config import RunConfig
from keras_pong.storage import checkpoint, config_file, files, metrics_file, model_file

SHIPPED_AGENTS = Path(__file__).parents[1] / "agents"
_LOCK_NAME = ".lock"


class ModelStatus(NamedTuple):
    """Which weights a model file holds."""

    file_name: str
    step: int | None  # None if it was not recorded
    run_state: str  # the outcome in result.json, or "unfinished"

    def __str__(self) -> str:
        step = "an unrecorded step" if self.step is None else f"step {self.step:,}"
        detail = " (it is still training, or was killed)" * (self.run_state == "unfinished")
        untrained = ", before any training" * (self.step == 0)
        return f"{self.file_name} from {step}{untrained}; the run is {self.run_state}{detail}"


class RunDirectory:
    """File names are fixed here. None is ever taken from a file's contents."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_path = self.path / "config.json"
        self.metrics_path = self.path / "metrics.csv"
        self.model_path = self.path / "model.keras"
        self.best_model_path = self.path / "best.keras"
        self.checkpoint_path = self.path / "checkpoint.zst"
        self.result_path = self.path / "result.json"
        self.curve_path = self.path / "curve.png"
        self.tensorboard_path = self.path / "tensorboard"

    @classmethod
    def find(cls, name: str | Path) -> RunDirectory:
        """An existing run, by its path or by a shipped agent's name."""
        shipped = sorted(path.parent.name for path in SHIPPED_AGENTS.glob("*/config.json"))
        directory = cls(name)
        if directory.config_path.is_file():
            return directory
        if str(name) in shipped:
            return cls(SHIPPED_AGENTS / name)
        if directory.path.is_dir():
            raise PongError(f"{name} is not a run directory: it has no config.json")
        if directory.path.is_file():
            raise PongError(f"{name} is a file; name the run directory that holds it")
        hint = suggest_name(str(name), shipped) or f" ({', '.join(shipped)})"
        raise PongError(f"{name} does not exist, and is not a shipped agent{hint}")

    @classmethod
    def create(cls, config: RunConfig, path: str | Path | None) -> RunDirectory:
        """The directory at `path`, or by default a new one under runs/."""
        if path is not None:
            directory = cls(path)
            directory.check_empty()
            directory.path.mkdir(parents=True, exist_ok=True)
            return directory
        env = re.sub(r"[^\w.-]", "-", config.env)
        name = f"{config.learner}-{config.preset}-{env}-{time.strftime('%Y%m%d-%H%M%S')}"
        Path("runs").mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            directory = cls(Path("runs", name if attempt == 1 else f"{name}-{attempt}"))
            with suppress(FileExistsError):
                directory.path.mkdir()
                break
        return directory

    @property
    def is_shipped(self) -> bool:
        return self.path.resolve().parent == SHIPPED_AGENTS.resolve()

    def check_empty(self) -> None:
        if self.path.is_file():
            raise SettingError("out", self.path, "{value} is a file; choose another {field}")
        names = [entry.name for entry in self.path.glob("*")]
        if any(name != _LOCK_NAME and not name.startswith(files.PARTIAL_PREFIX) for name in names):
            advice = ", or continue its run with {resume}" if self.config_path.exists() else ""
            template = "{value} is not empty; choose another {field}" + advice
            raise SettingError("out", self.path, template)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The operating system releases the lock if this process dies."""
        for path in self.path / _LOCK_NAME, self.tensorboard_path:  # other files are replaced
            if path.is_symlink():
                raise PongError(f"{path} is a link, and could lead outside the run; remove it")
        lock = filelock.FileLock(self.path / _LOCK_NAME)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise PongError(f"another process is already writing {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def check_contained(self, path: Path) -> Path:
        """`path`, unless it is a link to a file outside the run, which must not be read."""
        # Some installers link each file of a package to a cache.
        if not (path.resolve().is_relative_to(self.path.resolve()) or self.is_shipped):
            raise PongError(f"{path} is a link to a file outside the run; replace it with a copy")
        return path

    def read_config(self) -> RunConfig:
        return config_file.read_config(self.check_contained(self.config_path))

    def read_metadata(self) -> config_file.RunMetadata:
        return config_file.read_config_file(self.check_contained(self.config_path)).metadata

    def read_rows(self) -> list[Row]:
        return metrics_file.read_rows(self.check_contained(self.metrics_path))

    def read_result(self) -> dict[str, Any]:
        """The contents of result.json. Empty if the run has not ended."""
        if not self.result_path.is_file():
            return {}
        text = files.read_text(self.check_contained(self.result_path))
        with suppress(ValueError, TypeError, RecursionError):
            return dict(json.loads(text))
        raise PongError(f"{self.result_path} is damaged: it is not a JSON object")

    def write_result(self, result: dict[str, Any]) -> None:
        files.write_text(self.result_path, json.dumps(result, indent=2) + "\n")

    def get_model_path(self, best: bool = False) -> Path:
        if best and not self.best_model_path.exists():
            raise PongError(f"{self.best_model_path} is missing; a run's first evaluation saves it")
        return self.check_contained(self.best_model_path if best else self.model_path)

    def read_model_status(self, best: bool = False) -> ModelStatus:
        path, result = self.get_model_path(best), self.read_result()
        step = model_file.read_step(path)
        if step is None:  # format 1
            step = self._find_best_step() if best else self._find_last_step(result)
        return ModelStatus(path.name, step, str(result.get("outcome", "unfinished")))

    def _find_last_step(self, result: dict[str, Any]) -> int | None:
        step = checkpoint.read_step(self.check_contained(self.checkpoint_path))
        is_saved = result.get("outcome") != "diverged" and isinstance(result.get("steps"), int)
        return result["steps"] if step is None and is_saved else step

    def _find_best_step(self) -> int | None:
        row = metrics_file.find_best_row(self.read_rows() if self.metrics_path.is_file() else [])
        return int(row["step"]) if row else None
