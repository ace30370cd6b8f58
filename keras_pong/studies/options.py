"""How a study is run. These are separate so that `--help` loads neither SciPy nor joblib."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from keras_pong.config.fields import PositiveCount, parse_list
from keras_pong.config.settings import Settings
from keras_pong.errors import SettingError
from keras_pong.learners.settings import BackendName

Directory = Annotated[Path, AfterValidator(Path.expanduser)]
_TRAINING_OPTIONS = ("arms", "seed_count", "extend", "backend", "workers", "scheduler")


class StudyOptions(Settings):
    quick: bool = False
    redraw: bool = False
    extend: bool = False
    seed_count: PositiveCount | None = None
    arms: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = ()
    workers: Annotated[PositiveCount, Field(le=1024)] | None = None
    scheduler: str | None = None
    backend: BackendName | None = None
    out: Directory = Path("runs/studies")
    store: Directory = Path("runs/studies/_runs")

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.scheduler and self.workers:
            template = "{field} is for this machine; with {scheduler}, all workers there are used"
            raise SettingError("workers", self.workers, template)
        if self.redraw and any(getattr(self, name) for name in _TRAINING_OPTIONS):
            template = (
                "{field} trains nothing; drop {arms}, {seed_count}, {extend}, {backend}, "
                "{workers} and {scheduler}"
            )
            raise SettingError("redraw", True, template)
        return self
