"""Command-line flags, generated from settings classes."""

import argparse
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from keras_pong import user_code
from keras_pong.config.settings import Settings, format_flag, format_value
from keras_pong.envs.registry import resolve_env_name
from keras_pong.envs.settings import EVALUATION_SETTINGS, EnvSettings
from keras_pong.errors import PongError, SettingError, suggest_name
from keras_pong.storage.run_directory import RunDirectory


class Parser(argparse.ArgumentParser):
    """Reports an error in one line. Values stay text: the settings classes parse and check them."""

    def __init__(self, program: str, description: str, **options: Any) -> None:
        super().__init__(program, description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise PongError(f"{message} (see {self.prog} --help)")

    def parse_values(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The arguments by name. A setting that was not given is omitted."""
        known, unknown = self.parse_known_args(arguments)
        if unknown:
            hint = suggest_name(unknown[0].partition("=")[0], self._option_string_actions)
            self.error(f"unknown argument {unknown[0]!r}{hint}")
        return vars(known)

    def add_agent(self, default: str | None = None) -> None:
        text = "a run directory, or a shipped agent: dqn-sim, dqn-atari or pg-atari"
        options: dict[str, Any] = {"nargs": "?", "default": default} if default else {}
        self.add_argument("agent", metavar="AGENT", help=text, **options)
        self.add_argument("--best", action="store_true", help="the run's best model, not its last")

    def add_env_source(self) -> None:
        text = "for a run on your own environment, the file that registers it, and its id"
        self.add_argument("--env", metavar="FILE.py:ID", help=text)

    def add_env_overrides(self) -> None:
        self.add_settings(EnvSettings, EVALUATION_SETTINGS, {}, "changes to the run's environment")

    def add_settings(
        self,
        settings_class: type[Settings],
        names: Iterable[str] | None = None,
        defaults: Mapping[str, Mapping[str, Any]] | None = None,
        title: str = "settings",
    ) -> None:
        """A flag for each setting. `defaults` has the values to show, by the name of a preset."""
        group, fields = self.add_argument_group(title), settings_class.model_fields
        if defaults is None:
            defaults = {"default": {name: field.default for name, field in fields.items()}}
        for name in fields if names is None else names:
            values = "; ".join(
                f"{key}: {format_value(each[name])}" for key, each in defaults.items()
            )
            text = (fields[name].description or "") + (f" [{values}]" if values else "")
            group.add_argument(
                format_flag(name),
                default=argparse.SUPPRESS,
                help=text.replace("%", "%%"),
                **_get_argument_options(fields[name].annotation),
            )


def find_agent(values: Mapping[str, Any]) -> RunDirectory:
    """The directory that `Parser.add_agent` names, after importing any `--env` file."""
    directory = RunDirectory.find(values["agent"])
    if values.get("env"):
        name, trained = user_code.import_env(values["env"]), directory.read_config().env
        if resolve_env_name(name)["env"] != trained:
            template = "{field} is {value}, but this agent was trained on {trained}"
            raise SettingError("env", name, template, trained=trained)
    return directory


def get_env_overrides(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values given for the flags of `Parser.add_env_overrides`."""
    return {name: values[name] for name in EVALUATION_SETTINGS if name in values}


def _get_argument_options(annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": argparse.BooleanOptionalAction}
    if typing.get_origin(annotation) is typing.Literal:
        return {"metavar": "|".join(map(str, typing.get_args(annotation)))}
    if type(None) in typing.get_args(annotation):
        metavar = "NAME" if str in typing.get_args(annotation) else "N|none"
        return {"metavar": metavar, "type": lambda text: None if text.lower() == "none" else text}
    return {"metavar": {int: "N", float: "X", str: "NAME"}.get(annotation, "X,Y,...")}
