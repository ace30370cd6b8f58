"""A study, once its file has been read and validated: its arms, measures and claims."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from keras_pong.errors import PongError
from keras_pong.learners.run_config import OPERATIONAL_SETTINGS, RunConfig
from keras_pong.studies import factorial
from keras_pong.studies.custom_code import CustomCode
from keras_pong.studies.quantities import get_quantity
from keras_pong.studies.rules import Rule, Term

MAX_ARM_COUNT = 1_000


@dataclass(frozen=True)
class Measure:
    quantity: str
    episodes: int | None = None
    game: dict[str, Any] = field(default_factory=dict)  # overrides of the training environment
    source: float | None = None  # a published value

    @property
    def conditions(self) -> str:
        overrides = self.game | ({"episodes": self.episodes} if self.episodes else {})
        return " ".join(f"{name}={value}" for name, value in sorted(overrides.items()))

    @property
    def key(self) -> str:
        """Equal for equal measurements, whatever a study names them. It is stored in data.json."""
        return f"{self.quantity} {self.conditions}".strip()

    @property
    def needs_agent(self) -> bool:
        return get_quantity(self.quantity).probe != "log"


@dataclass(frozen=True)
class Claim:
    text: str
    source: str
    rules: tuple[Rule, ...]
    preconditions: tuple[Rule, ...]  # the file's `given`
    margin: float | None = None  # the equivalence margin: a smaller effect is negligible
    margin_from_seed: int = 0  # lower seeds were seen before the margin was chosen

    @property
    def terms(self) -> list[Term]:
        """Those of every rule and precondition."""
        return [term for rule in (*self.rules, *self.preconditions) for term in rule.terms]


@dataclass(frozen=True)
class Arm:
    """One variant. When a study is loaded without its code, only `definition_hash` is certain."""

    definition_hash: str  # of what the file says, so it depends on no preset and no code
    overrides: dict[str, Any]  # of the preset, as the file spells them
    config: RunConfig | None = None
    code: CustomCode | None = None  # None if the study was loaded without its code
    error: PongError | None = None  # why `config` is None, unless the file names code
    from_fast: frozenset[str] = frozenset()  # the `overrides` whose values are the `fast` preset's

    def get_settings(self, seed: int) -> dict[str, Any]:
        """The JSON values that identify a run. `init_from` stays as written, so it is portable."""
        assert self.config is not None
        values = self.config.model_dump(mode="json", exclude=set(OPERATIONAL_SETTINGS))
        init_from = values["init_from"] and self.overrides.get("init_from", values["init_from"])
        return values | {"seed": seed, "init_from": init_from}

    def replace_backend(self, backend: str) -> Arm:
        """A copy that trains on `backend`, unless the study file sets this arm's backend."""
        if self.config is None or "backend" in self.overrides:
            return self
        return replace(self, config=self.config.model_copy(update={"backend": backend}))

    @property
    def may_log_any_metric(self) -> bool:
        return self.code is None or self.code.learner is not None


@dataclass(frozen=True)
class Study:
    name: str
    path: Path
    text: str  # of its file
    is_shipped: bool
    is_quick: bool
    title: str
    about: str
    order: int
    core_minutes: float | None
    seeds: tuple[int, ...]
    interim_counts: tuple[int, ...]  # of seeds, at which a verdict is also given
    arms: dict[str, Arm]
    levels: factorial.Levels  # empty unless the design is factorial
    measures: dict[str, Measure]
    curves: tuple[str, ...]  # empty for the environment's default
    shows_published: bool
    claims: tuple[Claim, ...]

    @property
    def directory_name(self) -> str:
        return f"{self.name}-quick" if self.is_quick else self.name

    @property
    def trials(self) -> list[tuple[str, int]]:
        """Each arm with each seed, seed by seed, so that an interrupted study covers every arm."""
        return [(arm, seed) for seed in self.seeds for arm in self.arms]

    def replace_backend(self, backend: str) -> Study:
        arms = {name: arm.replace_backend(backend) for name, arm in self.arms.items()}
        return replace(self, arms=arms)

    def get_run_seed(self, arm: str, seed: int) -> int:
        """The seed that trains a trial. A factorial's pooled variance needs independent runs."""
        return seed * MAX_ARM_COUNT + list(self.arms).index(arm) if self.levels else seed
