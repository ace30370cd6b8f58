"""From an environment's name to its spec and implied settings."""

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec as Registration

from keras_pong import DQNConfig, PGConfig
from keras_pong.envs.atari.pong_spec import AtariPongSpec
from keras_pong.envs.atari.spec import AtariSpec
from keras_pong.envs.generic.spec import GenericSpec
from keras_pong.envs.simulator.spec import SimulatorSpec
from keras_pong.errors import SettingError


@pytest.mark.parametrize("config_class", [DQNConfig, PGConfig])
@pytest.mark.parametrize(
    ("name", "spec_class", "expected"),
    [
        ("KerasPong/Pong-v0", SimulatorSpec, ("sim", 0, False)),
        ("ALE/Pong-v5", AtariPongSpec, ("atari", 0.25, False)),
        ("Pong-v0", AtariPongSpec, ("atari", 0.25, True)),
        ("PongNoFrameskip-v4", AtariPongSpec, ("atari", 0, False)),
        ("ALE/Breakout-v5", AtariSpec, ("ALE/Breakout-v5", 0.25, False)),
        ("BreakoutNoFrameskip-v4", AtariSpec, ("ALE/Breakout-v5", 0, False)),
        ("SpaceInvaders-v4", AtariSpec, ("ALE/SpaceInvaders-v5", 0, True)),
        ("CartPole-v1", GenericSpec, ("CartPole-v1", 0, False)),
    ],
)
def test_name_resolution(config_class, name, spec_class, expected):
    config = config_class(env=name)
    assert type(config.env_spec) is spec_class
    assert (config.env, config.sticky_actions, config.random_frame_skip) == expected
    assert config_class(**config.model_dump()) == config


def test_alias_selects_the_same_preset_sections():
    assert DQNConfig(env="PongNoFrameskip-v4") == DQNConfig(env="atari", sticky_actions=0)
    assert DQNConfig(env="atari").changed(env="ALE/Pong-v5") == DQNConfig(env="atari")


def test_explicit_setting_overrides_the_id():
    assert DQNConfig(env="BreakoutNoFrameskip-v4", sticky_actions=0.1).sticky_actions == 0.1


def test_custom_ale_id_keeps_its_options(monkeypatch):
    options = {"game": "breakout", "obs_type": "ram"}
    registration = Registration("RamBreakout-v0", "ale_py.env:AtariEnv", kwargs=options)
    monkeypatch.setitem(gymnasium.registry, registration.id, registration)
    assert DQNConfig(env=registration.id).get_observation_spec() == ((1, 128), "float32")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Cartpole-v1", "registered Gymnasium id; did you mean 'CartPole-v1'?"),
        ("ALE/Nothing-v5", "not sim, atari or a registered Gymnasium id"),
        ("Pendulum-v1", "need Discrete actions"),
    ],
)
def test_unsupported_env_is_rejected(name, message):
    with pytest.raises(SettingError) as caught:
        DQNConfig(env=name)
    assert (caught.value.field, caught.value.value) == ("env", name)
    assert message in str(caught.value)


def test_stored_config_does_not_need_its_env():
    config = DQNConfig(**DQNConfig(env="CartPole-v1").model_dump() | {"env": "Missing-v0"})
    assert config.env_spec.describe_env() == "Missing-v0"
    with pytest.raises(SettingError, match="'Missing-v0' is not registered"):
        config.make_preprocessor()
