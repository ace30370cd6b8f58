"""From an environment's name to its spec. No other module compares such names."""

from typing import Any

import gymnasium

from keras_pong.envs.atari.pong_spec import AtariPongSpec
from keras_pong.envs.atari.spec import AtariSpec, get_implied_settings
from keras_pong.envs.generic.spec import GenericSpec, detect_observation_type
from keras_pong.envs.settings import EnvSettings
from keras_pong.envs.simulator.spec import SimulatorSpec
from keras_pong.envs.spec import EnvSpec
from keras_pong.errors import SettingError, suggest_name

_PONG_SPECS: dict[str, type[EnvSpec]] = {"sim": SimulatorSpec, "atari": AtariPongSpec}
_ALIASES = {"KerasPong/Pong-v0": "sim", "ALE/Pong-v5": "atari"}


def get_env_spec(settings: EnvSettings) -> EnvSpec:
    if implied := resolve_builtin_env(settings.env):
        return _PONG_SPECS.get(implied["env"], AtariSpec)(settings)
    return GenericSpec(settings)


def resolve_env_name(name: str) -> dict[str, Any]:
    """The canonical `env` for `name`, and the values of the settings that `name` implies.

    For example, BreakoutNoFrameskip-v4 is ALE/Breakout-v5 without sticky actions.
    """
    if implied := resolve_builtin_env(name):
        return implied
    if name not in gymnasium.registry:
        hint = suggest_name(name, [*_PONG_SPECS, *gymnasium.registry])
        template = "{field} cannot be {value!r}: it is not sim, atari or a registered Gymnasium id"
        raise SettingError("env", name, template + "{hint}", hint=hint)
    return {"env": name, "observation_type": detect_observation_type(name)}


def resolve_builtin_env(name: str) -> dict[str, Any]:
    """`resolve_env_name` for the simulator and for Atari. Empty for any other `name`."""
    name = _ALIASES.get(name, name)
    if name in _PONG_SPECS:
        return {"env": name}
    implied = get_implied_settings(gymnasium.registry[name]) if name in gymnasium.registry else {}
    return implied and implied | {"env": _ALIASES.get(implied["env"], implied["env"])}
