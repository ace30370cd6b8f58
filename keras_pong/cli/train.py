"""`keras-pong train-dqn` and `train-pg`, which the two scripts also run."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_pong import api, backend, user_code
from keras_pong.cli import train_config
from keras_pong.cli.flags import Parser
from keras_pong.cli.progress import ProgressCallback
from keras_pong.errors import PongError
from keras_pong.interrupts import exit_on_interrupt
from keras_pong.learners.registry import LEARNER_SPECS, get_learner_spec
from keras_pong.learners.run_config import RunConfig
from keras_pong.learners.settings import RunSettings
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training import custom_learner, diagnostics, launch
from keras_pong.training.result import Result

DIVERGED_STATUS = 3


def run_command(arguments: Sequence[str], program: str, learner_name: str) -> int:
    learner_class = _import_learner(arguments, program)
    base_class = LEARNER_SPECS[learner_name].config_class
    config_class = custom_learner.get_config_class(base_class, learner_class)
    overrides = train_config.build_parser(config_class, program).parse_values(arguments)
    out, resume, config_path = (overrides.pop(name) for name in ("out", "resume", "config"))
    code_flags = ["--learner", reference] if (reference := overrides.pop("learner")) else []
    if ":" in overrides.get("env", ""):
        code_flags += ["--env", overrides["env"]]
        overrides["env"] = user_code.import_env(overrides["env"])
    if resume is None:
        config = train_config.build_config(config_class, overrides, config_path, learner_class)
    elif out or config_path:
        raise PongError("--resume continues a run in its own directory; drop --out and --config")
    else:
        directory = launch.find_resumable_run(resume)
        train_config.check_learner_name(base_class, directory.read_config().learner, directory.path)
        config = launch.get_resumed_config(directory, overrides, learner_class)

    progress = ProgressCallback(
        config, resume is not None, learner_class and learner_class.__name__
    )
    callbacks = [progress, *api.make_callbacks(config)]
    try:
        if resume is None:
            result = launch.start_run(config, out, callbacks, learner_class=learner_class)
        else:
            result = launch.resume_run(config, directory, callbacks, learner_class)
    except OSError, MemoryError:
        if progress.directory:
            command = _format_resume_command(program, progress.directory.path, code_flags)
            print(f"The last save is intact. Continue with: {command}", file=sys.stderr)
        raise
    if result.outcome == "interrupted":
        print(f"Saved at step {result.steps:,}. Continue with:")
        print(f"  {_format_resume_command(program, result.folder, code_flags)}")
    elif result.outcome == "diverged":
        print(f"Diverged at step {result.steps:,}: {result.problem}.")
        print("A new run with a lower --learning-rate may do better.")
    else:
        _print_summary(config, result)
    if result.signal:
        return 128 + result.signal
    return DIVERGED_STATUS if result.outcome == "diverged" else 0


def _import_learner(arguments: Sequence[str], program: str) -> Any:
    """The class that --learner names, if any. It is needed first, because it can add flags."""
    parser = Parser(program, "", add_help=False)
    for flag in "--learner", "--backend", "--resume":
        parser.add_argument(flag)
    values = parser.parse_known_args(arguments)[0]
    if values.learner is None:
        return None
    name = values.backend or (
        values.resume and RunDirectory.find(values.resume).read_config().backend
    )
    with exit_on_interrupt():
        backend.start_backend(name and RunSettings.from_mapping({"backend": name}).backend)
    return user_code.import_object(values.learner, "learner")


def _print_summary(config: RunConfig, result: Result) -> None:
    directory = RunDirectory(result.folder)
    print(f"Finished {result.steps:,} steps in {result.seconds:,.0f} s.")
    for text in filter(None, (result.evaluation, result.problem)):
        print(text)
    if config.preset in get_learner_spec(config).reference_runs and not result.problem:
        assessment = diagnostics.assess_rows(config, directory.read_rows())
        if assessment and assessment.status == "learning":
            print(f"It worked: in the last quarter of training {assessment.evidence}.")
    print(f"Curve: {directory.curve_path}\nAgent: {directory.model_path}")


def _format_resume_command(program: str, path: Path, code_flags: list[str]) -> str:
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    name = os.curdir + os.sep + str(path) if str(path).startswith("-") else str(path)
    return f"{program} {quote(['--resume', name, *code_flags])}"
