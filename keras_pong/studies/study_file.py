"""Reading a study's TOML file. Invalid input is rejected here, before any training."""

import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from pydantic import Field

from keras_pong.config.fields import Count, Positive, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.errors import PongError, suggest_name
from keras_pong.storage import files
from keras_pong.studies import arms as arm_tables
from keras_pong.studies import factorial
from keras_pong.studies import measures as measure_tables
from keras_pong.studies.custom_code import CodeLoader
from keras_pong.studies.rules import Rule, Term, parse_rule
from keras_pong.studies.study import Claim, Study
from keras_pong.studies.tables import Table, check_known, check_names, check_table, locate_errors

DEFINITIONS_DIRECTORY = Path(__file__).parent / "definitions"


class _FileKeys(Settings):
    title: str = ""
    about: str = ""
    order: int = 0
    core_minutes: Positive | None = None
    learner: str | None = None
    seeds: list[Count] = Field(default=[])
    interim: list[PositiveCount] = Field(default=[])
    settings: Table = Field(default={})
    arms: Table = Field(default={})
    grid: Table = Field(default={})
    factors: Table = Field(default={})
    generators: dict[str, list[str]] = Field(default={})
    measure: Table = Field(default={})
    curves: list[str] = Field(default=[])
    published: bool = False
    quick: Table = Field(default={})
    claims: list[Table] = Field(default=[])


class _ClaimKeys(Settings):
    claim: str = ""
    source: str = ""
    rule: list[str] | str = Field(default=[])
    given: list[str] | str = Field(default=[])
    margin: Positive | None = None
    margin_from_seed: Count = 0


def list_shipped_names() -> list[str]:
    return sorted(path.stem for path in DEFINITIONS_DIRECTORY.glob("*.toml"))


def load_shipped_studies(quick: bool = False) -> list[Study]:
    """For listing and redrawing, in their `order`."""
    studies = [load_study(name, quick, import_code=False) for name in list_shipped_names()]
    return sorted(studies, key=lambda study: study.order)


def load_study(
    name: str | Path,
    quick: bool = False,
    *,
    import_code: bool = True,
    learner: Any = None,
    network: Any = None,
) -> Study:
    """One of the project's studies by its name, or any study by its path.

    Args:
        import_code: import the code that the file names. Without it, a study cannot be trained.
        learner: a class for the arms, or a mapping from the names that the file uses to classes.
        network: the same, for functions that build an encoder.
    """
    shipped_names = list_shipped_names()
    path = Path(name).expanduser()
    if str(name) in shipped_names:
        path = DEFINITIONS_DIRECTORY / f"{name}.toml"
    if not path.is_file():
        hint = suggest_name(str(name), shipped_names) or "; `keras-pong study` lists them"
        raise PongError(f"{name} is not a file or one of the project's studies{hint}")
    text = files.read_text(path)
    with locate_errors(str(name)):
        keys = _FileKeys(**parse_toml(text))
        is_shipped = path.stem in shipped_names
        if is_shipped and text != files.read_text(DEFINITIONS_DIRECTORY / f"{path.stem}.toml"):
            raise PongError("one of the project's studies has this name; rename your file")
        if path.stem.endswith("-quick"):
            raise PongError("names that end in -quick are reserved for --quick; rename your file")
        check_names("file", [path.stem])
        path = path.absolute()
        loader = CodeLoader(path.parent, learner, network) if import_code else None
        # Before training, both modes are validated, so that an error in either shows at once.
        if import_code or not quick:
            study = _build_study(keys, path, text, loader, is_quick=False)
        if import_code or quick:
            with locate_errors("[quick]"):
                quick_study = _build_study(keys, path, text, loader, is_quick=True)
    return quick_study if quick else study


def parse_toml(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PongError(f"not valid TOML: {error}") from None


def _build_study(
    keys: _FileKeys, path: Path, text: str, loader: CodeLoader | None, is_quick: bool
) -> Study:
    quick = dict(keys.quick) if is_quick else {}
    seeds = _FileKeys(seeds=quick.pop("seeds", keys.seeds[:2] if is_quick else keys.seeds)).seeds
    if not seeds or len(set(seeds)) < len(seeds):
        raise PongError("list each seed once, above the first [table], as in seeds = [1, 2, 3]")
    if any(count >= len(keys.seeds) for count in keys.interim):
        raise PongError(f"each count in interim must be less than the {len(keys.seeds)} seeds")
    episodes = quick.pop("episodes", None)
    shared = {"learner": keys.learner} | keys.settings
    levels: factorial.Levels = {}
    if not (keys.factors or keys.generators):
        layers_by_arm = arm_tables.expand_arms(shared, keys.arms, keys.grid)
    elif keys.arms or keys.grid:
        raise PongError("[factors] and [generators] cannot be combined with [arms] or [grid]")
    else:
        layers_by_arm, levels = arm_tables.expand_factors(shared, keys.factors, keys.generators)
    implied = arm_tables.get_implied_references(layers_by_arm, loader) if loader else {}
    arms, measures, claims = {}, {}, []
    for name, layers in layers_by_arm.items():
        with locate_errors(f"arm {name!r}"):
            arms[name] = arm_tables.build_arm(layers, quick if is_quick else None, loader, implied)
    check_names("measure", keys.measure)
    for name, table in keys.measure.items():
        with locate_errors(f"measure {name!r}"):
            measures[name] = measure_tables.build_measure(name, check_table(table), episodes, arms)
    for name in keys.curves:
        measure_tables.check_metric("curve", name, arms)
    for number, table in enumerate(keys.claims, 1):
        with locate_errors(f"claim {number}"):
            claims.append(_build_claim(_ClaimKeys(**table), arms, measures, levels))
    if len({claim.text for claim in claims}) < len(claims):
        raise PongError("two claims have the same text")
    return Study(
        name=path.stem,
        path=path,
        text=text,
        is_shipped=path.stem in list_shipped_names(),
        is_quick=is_quick,
        title=keys.title or path.stem,
        order=keys.order,
        about=keys.about.strip(),
        core_minutes=keys.core_minutes,
        seeds=tuple(seeds),
        interim_counts=() if is_quick else tuple(keys.interim),
        arms=arms,
        levels=levels,
        measures=measures,
        curves=tuple(keys.curves),
        shows_published=keys.published,
        claims=tuple(claims),
    )


def check_terms(
    terms: Iterable[Term],
    arms: Collection[str],
    measures: Collection[str],
    levels: factorial.Levels,
) -> None:
    """Raise `PongError` unless each term names a measure, and an arm or a factorial's levels."""
    for term in terms:
        check_known("measure", term.measure, measures)
        if not levels:
            check_known("arm", term.arm, arms)
            continue
        for level in sorted(factorial.split_levels(term.arm)):
            check_known("level", level, [each for labels in levels.values() for each in labels])
        if not factorial.match_arms(term.arm, arms):
            raise PongError(f"no arm of the design has the levels {term.arm!r}")


def _build_claim(
    keys: _ClaimKeys, arms: Collection[str], measures: Collection[str], levels: factorial.Levels
) -> Claim:
    def parse_rules(texts: list[str] | str) -> tuple[Rule, ...]:
        rules = tuple(map(parse_rule, [texts] if isinstance(texts, str) else texts))
        check_terms((term for rule in rules for term in rule.terms), arms, measures, levels)
        return rules

    if not (keys.claim and keys.rule):
        raise PongError('it needs both claim = "..." and rule = "..."')
    rules, preconditions = parse_rules(keys.rule), parse_rules(keys.given)
    if keys.margin and (len(rules) > 1 or rules[0].threshold):
        raise PongError("margin needs a single rule that compares an effect with 0")
    if keys.margin_from_seed and not keys.margin:
        raise PongError("margin_from_seed needs a margin")
    return Claim(keys.claim, keys.source, rules, preconditions, keys.margin, keys.margin_from_seed)
