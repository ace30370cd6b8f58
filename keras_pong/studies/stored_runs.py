"""Finding a study's runs in its data.json, whatever presets and code are installed now."""

from collections import Counter
from typing import Any

from keras_pong.errors import PongError
from keras_pong.learners.run_config import OPERATIONAL_SETTINGS, RunConfig
from keras_pong.studies import format_1_presets
from keras_pong.studies.hashes import SHARED_SOURCE, compute_arm_key
from keras_pong.studies.records import Record, StudyData
from keras_pong.studies.study import Arm, Study


def select_records(study: Study, data: StudyData) -> dict[tuple[str, int], Record]:
    """The record of each arm and seed that has one. All but `data.kept` have the same code."""
    code = data.code
    if not code and data.runs:  # format 1
        ((source_hash, _),) = Counter(run.code[SHARED_SOURCE] for run in data.runs).most_common(1)
        code = {SHARED_SOURCE: source_hash}
    records = [record for record in data.runs if record.code.items() <= code.items()]
    arm_keys = [_get_arm_key(record) for record in records]
    kept = [record for record in data.runs if record.key in data.kept]
    selected = {}
    for name, arm in study.arms.items():
        if arm.error and arm.definition_hash not in data.arms:
            raise PongError(f"{study.path}: arm {name!r}: {arm.error}")
        arm_key = data.arms.get(arm.definition_hash) or _find_arm_key(arm, records, arm_keys)
        matches = [record for record in kept if _is_format_1_run(record, arm)]
        matches += [record for record in kept if has_settings(record, arm, arm_key)]
        matches += [record for record, key in zip(records, arm_keys, strict=True) if key == arm_key]
        by_seed = {record.config.seed: record for record in matches}
        for seed in study.seeds:
            if record := by_seed.get(study.get_run_seed(name, seed)):
                selected[name, seed] = record
    return selected


def has_settings(record: Record, arm: Arm, arm_key: str | None) -> bool:
    """Whether `record` is a run of `arm`, by any version of the code."""
    return _get_arm_key(record) == arm_key or _is_built_in_run(record, arm, arm.config)


def _is_format_1_run(record: Record, arm: Arm) -> bool:
    """Whether `record` is a run of `arm` with the presets of format 1."""
    if record.code_hashes or arm.config is None:
        return False
    return _is_built_in_run(record, arm, _get_format_1_config(arm, record))


def _is_built_in_run(record: Record, arm: Arm, config: RunConfig | None) -> bool:
    """Whether neither `record` nor `arm` has a user's code, and `record` has `config`'s values.

    The backend is compared only if the study file sets it.
    """
    if config is None or _is_custom(record) or (arm.code and arm.code.hashes):
        return False
    ignored = () if "backend" in arm.overrides else ("backend",)
    return _get_identity(record.config, *ignored) == _get_identity(config, *ignored)


def _is_custom(record: Record) -> bool:
    return any(name.startswith(("learner ", "network ")) for name in record.code)


def _get_arm_key(record: Record) -> str:
    # In format 1, one arm's runs may predate a setting or not, so their defaults are filled in.
    settings = record.settings if record.code_hashes else _get_identity(record.config)
    return compute_arm_key(settings, record.code)


def _find_arm_key(arm: Arm, records: list[Record], arm_keys: list[str]) -> str | None:
    """For an arm that data.json does not list: compare the settings that it resolves to."""
    if arm.config is None:
        return None
    for key, record in reversed(dict(zip(arm_keys, records, strict=True)).items()):
        is_built_in = record.code_hashes and not _is_custom(record)
        is_current = is_built_in and _get_identity(record.config) == _get_identity(arm.config)
        if is_current or _is_format_1_run(record, arm):
            return key
    return None


def _get_format_1_config(arm: Arm, record: Record) -> RunConfig:
    """The settings that `arm` resolved to when `record` was written."""
    config = arm.config
    assert config is not None
    # The preset's own `log_every`, which did not yet shrink with `steps`.
    selection = config.model_dump(include={"preset", "env", "observation_type", "sticky_actions"})
    values: dict[str, Any] = {"log_every": type(config)(**selection).log_every}
    if record.source_hash is None and config.preset == "blog":
        values |= format_1_presets.BLOG_VALUES
    fast_values = format_1_presets.get_fast_values(config)
    if config.preset == "fast":
        values |= fast_values
    values = {name: value for name, value in values.items() if name not in arm.overrides}
    values |= {name: fast_values[name] for name in arm.from_fast & fast_values.keys()}
    return config.model_copy(update=values)


def _get_identity(config: RunConfig, *ignored: str) -> dict[str, Any]:
    """The name of a preset is omitted, because it only supplies the other values."""
    return config.model_dump(exclude={"seed", "preset", *OPERATIONAL_SETTINGS, *ignored})
