"""From a study file's `settings`, `arms`, `grid` and `quick` tables to each arm's configuration."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from keras_pong.config.settings import Settings, format_value
from keras_pong.envs.generic.spec import GenericSpec
from keras_pong.errors import PongError, SettingError, suggest_name
from keras_pong.learners.registry import LEARNER_SPECS
from keras_pong.learners.run_config import RunConfig
from keras_pong.studies import custom_code, factorial
from keras_pong.studies.custom_code import CodeLoader, CustomCode
from keras_pong.studies.hashes import compute_json_hash
from keras_pong.studies.study import MAX_ARM_COUNT, Arm
from keras_pong.studies.tables import Table, check_known, check_names, check_table, locate_errors
from keras_pong.training import custom_learner
from keras_pong.user_code import compute_code_hash

type Layers = list[Table]  # of settings, in increasing precedence; each may have `from_fast`


class _ArmKeys(Settings):
    """The keys of an arm that are not settings of a run."""

    extends: str | None = None
    from_fast: list[str] = Field(default=[])


def expand_arms(shared: Table, arms: Table, grid: Table) -> dict[str, Layers]:
    """Each arm of the file, at each point of the grid."""
    if not (arms or grid):
        raise PongError("a study needs at least one arm, such as [arms.usual], or a [grid]")
    check_names("arm", arms)
    layers: dict[str, Layers] = {}
    for name, table in arms.items():
        with locate_errors(f"arm {name!r}"):
            keys = _ArmKeys.from_mapping(check_table(table))
            if keys.extends is not None:
                check_known("earlier arm", keys.extends, layers)
            for setting in grid.keys() & {*table, *keys.from_fast}:
                raise PongError(f"{setting} is set both here and in [grid]")
            own = {key: value for key, value in table.items() if key != "extends"}
            layers[name] = [*layers.get(keys.extends or "", [shared]), own]
    with locate_errors("[grid]"):
        axes = [_get_grid_axis(setting, values) for setting, values in grid.items()]
        _check_arm_count(math.prod(map(len, axes)) * max(len(arms), 1))
    expanded = {}
    for name, (base, *rest) in (layers or {"": [shared]}).items():
        for point in itertools.product(*(axis.items() for axis in axes)):
            values = dict(zip(grid, (value for _, value in point), strict=True))
            full_name = "/".join(filter(None, [name, *(label for label, _ in point)]))
            expanded[full_name] = [base | values, *rest]  # so that `from_fast` sees a grid's env
    return expanded


def expand_factors(
    shared: Table, factors: Table, generators: dict[str, list[str]]
) -> tuple[dict[str, Layers], factorial.Levels]:
    """The arms of a factorial design, and the levels of each factor."""
    with locate_errors("[factors]"):
        axes = {setting: _get_grid_axis(setting, values) for setting, values in factors.items()}
        for setting in (setting for setting, axis in axes.items() if len(axis) < 2):
            raise PongError(f"{setting} needs at least 2 levels; a constant belongs in [settings]")
        _check_arm_count(math.prod(len(axes[name]) for name in axes if name not in generators))
    levels = {setting: tuple(axis) for setting, axis in axes.items()}
    with locate_errors("[generators]"):
        names = factorial.select_fraction(levels, generators)
    layers = {}
    for name in names:
        labels = factorial.split_levels(name)
        values = {key: axis[label] for key, axis in axes.items() for label in labels & axis.keys()}
        layers[name] = [shared | values]
    return layers, levels


def get_implied_references(arms: dict[str, Layers], loader: CodeLoader) -> Table:
    """The name of a caller's single `learner` or `network`, if no arm names it: all then use it."""
    implied: Table = {}
    for setting, argument in loader.arguments.items():
        references = [layer.get(setting) for layers in arms.values() for layer in layers]
        for name in loader.get_named_objects(setting):
            if name in references:
                continue
            if isinstance(argument, Mapping) or any(":" in str(each) for each in references):
                template = '{field} gives {value!r}, which no arm uses: write {field} = "{value}"'
                raise SettingError(setting, name, template)
            implied[setting] = name
    return implied


def build_arm(
    layers: Layers, quick: Table | None, loader: CodeLoader | None, implied: Table
) -> Arm:
    """Without a `loader`, no code is imported, and an arm that needs some has no `config`."""
    definition: Table = {}
    for layer in layers:
        definition |= dict.fromkeys(layer.get("from_fast", ()), "from_fast") | layer
    definition.pop("from_fast", None)
    definition_hash = compute_json_hash({"settings": definition, "quick": quick})
    if loader is None and _names_code(definition | (quick or {})):
        return Arm(definition_hash, definition)
    try:
        table: Table = {}
        for layer in layers:
            own = dict(layer)
            table |= _get_fast_values(own.pop("from_fast", []), table | own, loader, implied) | own
        if quick is not None:
            steps = _build_config(table, loader, implied)[0].steps
            table |= {"steps": max(steps // 10, 1)} | quick
        config, code = _build_config(table, loader, implied)
        from_fast = frozenset(name for name, value in definition.items() if value == "from_fast")
        return Arm(definition_hash, table, config, code, from_fast=from_fast)
    except PongError as error:
        if loader is not None:
            raise
        # It may be valid with the classes and environments that a Python caller had.
        return Arm(definition_hash, definition, error=error)


def _check_arm_count(count: int) -> None:
    if count > MAX_ARM_COUNT:
        raise PongError(f"it gives {count:,} arms; the limit is {MAX_ARM_COUNT:,}")


def _get_grid_axis(setting: str, values: Any) -> dict[str, Any]:
    """Each value, by its part of an arm's name."""
    if not (isinstance(values, list | dict) and values):
        raise PongError(f"{setting} must be a list of values, such as [1, 2], not {values!r}")
    if isinstance(values, dict):
        check_names("value", values)
    labels = list(values) if isinstance(values, dict) else list(map(_format_label, values))
    if len(set(labels)) < len(labels):
        raise PongError(
            f"two values of {setting} have the same name; list each once, or name them as in "
            "{ first = ..., second = ... }"
        )
    items = values.values() if isinstance(values, dict) else values
    return {f"{setting}={label}": item for label, item in zip(labels, items, strict=True)}


def _format_label(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_format_label, value)) or "none"
    return re.sub(r"[^A-Za-z0-9_./+-]", "_", format_value(value).rpartition(":")[2])


def _names_code(table: Table) -> bool:
    return any(":" in str(table.get(setting)) for setting in ("learner", "network", "env"))


def _get_fast_values(
    names: list[str], table: Table, loader: CodeLoader | None, implied: Table
) -> Table:
    """The `fast` preset's values for this arm's environment, so that no study copies them."""
    if not names:
        return {}
    selection = {name: table[name] for name in table if name in ("learner", "preset", "env")}
    config = _build_config(selection, loader, implied)[0]
    sticky_actions = table.get("sticky_actions", config.sticky_actions)
    values = type(config)(env=config.env, sticky_actions=sticky_actions).model_dump()
    for name in names:
        check_known("setting", name, values)
    return {name: values[name] for name in names}


def _build_config(
    table: Table, loader: CodeLoader | None, implied: Table
) -> tuple[RunConfig, CustomCode | None]:
    values = table | implied
    learner_name, network_name = values.pop("learner", None), values.get("network")
    learner = loader and loader.load_object("learner", learner_name)
    network = loader and loader.load_object("network", network_name)
    config_class = _get_config_class(table.get("learner"), learner)
    for name, value in values.items():
        is_field = name in config_class.model_fields
        if isinstance(value, dict) and not is_field:
            raise PongError(f"{name!r} is a table, not a setting; an arm's name cannot have a dot")
        if name == "seed":
            raise PongError("seed is not a setting here; list seeds = [...] at the top of the file")
        if value == "none" and is_field:  # TOML has no null
            is_choice = "'none'" in repr(config_class.model_fields[name].annotation)
            values[name] = value if is_choice else None
    if loader is None:
        return config_class(**values), None

    hashes, env_name, init_from = {}, values.get("env"), values.get("init_from")
    if learner is not None:
        hashes[f"learner {learner_name}"] = compute_code_hash(learner)
    if network is not None:
        if not callable(network):
            raise PongError(f"network {network_name} must be a function or a Keras model")
        hashes[f"network {network_name}"] = compute_code_hash(network)
        values["network"] = "custom"
    if isinstance(env_name, str) and ":" in env_name:
        values["env"] = loader.register_env(env_name)
    if isinstance(init_from, str):
        source = loader.find_agent(init_from)
        hashes[f"init_from {init_from}"] = custom_code.compute_weights_hash(source)
        values["init_from"] = str(source.path)
    config, registration = config_class(**values), None
    if config.network == "custom" and network is None and init_from is None:
        raise PongError('a custom network needs its code: write network = "FILE.py:NAME"')
    if isinstance(config.env_spec, GenericSpec):
        registration = custom_code.get_registration(config.env)
        hashes[f"env {env_name or config.env}"] = custom_code.compute_env_hash(registration)
    keras_objects = loader.get_keras_objects("learner", learner_name)
    keras_objects = keras_objects + loader.get_keras_objects("network", network_name)
    return config, CustomCode(learner, network, registration, hashes, keras_objects)


def _get_config_class(name: Any, learner_class: Any) -> type[RunConfig]:
    """`name` is the file's `learner`. A custom `learner_class` may add settings."""
    if learner_class is not None and name not in tuple(LEARNER_SPECS):
        own_class = getattr(learner_class, "config_class", None)
        name = getattr(own_class, "learner", next(iter(LEARNER_SPECS)))
    if name not in tuple(LEARNER_SPECS):
        choices = ", ".join(f'"{each}"' for each in LEARNER_SPECS)
        problem = "learner is required" if name is None else f"unknown learner {name!r}"
        hint = suggest_name(str(name), LEARNER_SPECS) or (
            f': write learner = {choices} or "FILE.py:CLASS", or pass the class from Python'
        )
        raise PongError(problem + hint)
    return custom_learner.get_config_class(LEARNER_SPECS[name].config_class, learner_class)
