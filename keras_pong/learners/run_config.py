"""A run's whole configuration: a preset, and the settings that override it."""

import inspect
import itertools
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import model_validator

from keras_pong.core.preprocessing import AnyPreprocessor, make_preprocessor
from keras_pong.core.settings import IMAGE_SETTINGS
from keras_pong.envs.registry import get_env_spec, resolve_builtin_env, resolve_env_name
from keras_pong.envs.settings import EVALUATION_SETTINGS, EnvSettings
from keras_pong.envs.spec import EnvSpec
from keras_pong.errors import PongError, SettingError
from keras_pong.learners.presets import Preset
from keras_pong.learners.settings import LearnerSettings, RunSettings

# Settings that affect neither the weights nor any logged value but the time, up to rounding.
OPERATIONAL_SETTINGS = ("save_seconds", "tensorboard", "eager")
RESUME_SETTINGS = ("steps", "target", "backend", *OPERATIONAL_SETTINGS)  # may change on resume
MIN_ROW_COUNT = 10  # of metrics.csv, unless `log_every` is given
MIN_CROP_ROWS = 16


class RunConfig(RunSettings, EnvSettings, LearnerSettings):
    """The base class of `DQNConfig` and `PGConfig`."""

    learner: ClassVar[str]  # its key in config.json
    presets: ClassVar[dict[str, Preset]]
    # The settings that determine the shapes of the model's weights.
    architecture_settings: ClassVar[tuple[str, ...]] = (
        *("network", "conv_layers", "height", "width", "motion", "stack_size"),
        *("crop_bot", "six_actions"),
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides = cls.get_declared_defaults() | overrides
        name = overrides.get("preset", "fast")
        if not isinstance(name, str) or name not in cls.presets:
            choices = " or ".join(cls.presets)
            template = "{field} cannot be {value!r}: choose {choices}"
            raise SettingError("preset", name, template, choices=choices)
        preset = cls.presets[name]
        env_name = EnvSettings(env=overrides.get("env", cls.model_fields["env"].default)).env
        if "observation_type" in overrides:  # as in a stored run, whose id may be unregistered
            implied = resolve_builtin_env(env_name) or {"env": env_name}
        else:
            implied = resolve_env_name(env_name)
        overrides = drop_target(overrides) | {"env": implied["env"]}
        # A section may set `sticky_actions`, which selects a further section.
        values = preset["any"] | implied | overrides
        for _ in range(2):
            keys = "env", "observation_type", "sticky_actions"
            env_settings = EnvSettings(**{key: values[key] for key in keys if key in values})
            env_spec = get_env_spec(env_settings)
            sections = [preset.get(key, {}) for key in ("any", *env_spec.preset_keys)]
            values = {}
            for section in *sections, env_spec.default_settings, implied, overrides:
                values |= section
        if "log_every" not in overrides:
            steps = RunSettings(steps=values["steps"]).steps
            values["log_every"] = min(values["log_every"], max(steps // MIN_ROW_COUNT, 1))
        return values

    @classmethod
    def get_declared_defaults(cls) -> dict[str, Any]:
        """The defaults that a user's subclass declares, which take precedence over the preset."""
        subclasses = itertools.takewhile(lambda each: "learner" not in vars(each), cls.__mro__)
        names = {name for each in subclasses for name in inspect.get_annotations(each)}
        fields = {name: field for name, field in cls.model_fields.items() if name in names}
        return {
            n: f.get_default(call_default_factory=True)
            for n, f in fields.items()
            if not f.is_required()
        }

    @model_validator(mode="after")
    def _validate(self) -> Self:
        self.env_spec.check_settings()
        self.check_training_settings()
        return self

    @property
    def env_spec(self) -> EnvSpec:
        return get_env_spec(self)

    @property
    def is_greedy(self) -> bool:
        """Whether the trained agent takes the argmax of its outputs, instead of sampling."""
        return True

    @property
    def lookahead_steps(self) -> int:
        """The steps that must follow a transition in the replay buffer before it can be sampled."""
        return 1

    def make_preprocessor(self) -> AnyPreprocessor:
        return make_preprocessor(self, self.env_spec)

    def get_observation_spec(self) -> tuple[tuple[int, ...], str]:
        """The shape and dtype of one input of the network. A stack of frames stays in bytes."""
        preprocessor = self.make_preprocessor()
        if self.motion == "stack":
            return (self.stack_size, *preprocessor.shape), preprocessor.dtype.__name__
        return (1, *preprocessor.shape), "float32"

    def changed(self, **overrides: Any) -> Self:
        """A copy with other values for some settings. The preset is not applied again."""
        return type(self)(**merge_overrides(self, overrides))

    def for_evaluation(self, **env_overrides: Any) -> Self:
        """A copy in which a trained agent plays. It need not be a valid one for training."""
        for name in env_overrides.keys() - set(EVALUATION_SETTINGS):
            names = ", ".join(EVALUATION_SETTINGS)
            raise PongError(f"{name!r} is not one of the game settings {names}")
        settings = EnvSettings.from_mapping(dict(self) | env_overrides)
        get_env_spec(settings).check_settings()
        return self.model_copy(update=dict(settings))

    def departures(self) -> dict[str, Any]:
        """The settings that differ from the preset's values for this environment."""
        keys = "preset", "env", "observation_type", "sticky_actions"
        selection = {key: getattr(self, key) for key in keys}
        apply_preset: Any = self._apply_preset
        defaults = {name: field.default for name, field in type(self).model_fields.items()}
        defaults |= apply_preset(selection)
        defaults["log_every"] = apply_preset(selection | {"steps": self.steps})["log_every"]
        return {name: value for name, value in self if value != defaults[name]}

    def check_training_settings(self) -> None:
        """Raise `SettingError` for settings that are each in range, but conflict."""
        env_spec = self.env_spec
        if self.target is not None:
            env_spec.check_target(self.target)
        if self.evaluate_from and not env_spec.event_names:
            raise SettingError("evaluate_from", self.evaluate_from, "{field} applies only to Pong")
        if self.observation_type == "vector":
            self._check_vector_settings()
        elif min(self.crop_bottom, env_spec.max_screen_rows) - self.crop_top < MIN_CROP_ROWS:
            template = "{field} and {crop_bottom} must leave at least {count} rows of the screen"
            raise SettingError("crop_top", self.crop_top, template, count=MIN_CROP_ROWS)
        if self.conv_layers > 1 and self.network != "blog":
            template = "{field} applies only to {network} blog"
            raise SettingError("conv_layers", self.conv_layers, template)
        if self.activation != "relu" and self.network != "paper":
            template = "{field} applies only to {network} paper"
            raise SettingError("activation", self.activation, template)
        minimum = self.games * (self.lookahead_steps + self.history_length + 1)
        if self.replay_size < minimum:
            template = "{field} must be at least {minimum:,} for these {games} and {n_steps}"
            raise SettingError("replay_size", self.replay_size, template, minimum=minimum)

    def estimate_sample_memory(self, observation_size: int) -> dict[str, float]:
        """The bytes that one call of `train` needs, by the setting that they grow with."""
        # Observations and next observations as floats, with their first activations.
        return {"batch_size": max(self.batch_size, self.games) * observation_size * 32}

    def _check_vector_settings(self) -> None:
        template = "{field} {value} needs images, and {name} has vector observations"
        for name in IMAGE_SETTINGS:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise SettingError(name, getattr(self, name), template, name=self.env)
        if self.network not in ("mlp", "custom"):
            raise SettingError("network", self.network, template, name=self.env)


def drop_target(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A request for a number of steps disables early stopping, unless it has a `target` too."""
    return {"target": None, **overrides} if "steps" in overrides else dict(overrides)


def merge_overrides(config: RunConfig, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `config` with `overrides`. A preset's `log_every` follows new `steps`."""
    values = config.model_dump()
    if "steps" in overrides and "log_every" not in config.departures():
        del values["log_every"]
    return values | drop_target(overrides)
