"""The `keras-pong` program. Each command is a module with `run_command(arguments, program)`."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from keras_pong.cli.flags import Parser
from keras_pong.cli.streams import protect_standard_streams
from keras_pong.config.settings import format_flag
from keras_pong.errors import PongError
from keras_pong.interrupts import exit_on_interrupt
from keras_pong.version import __version__

COMMANDS = {  # a command's module is named by the first word
    "train-dqn": "train the paper's learner, a DQN",
    "train-pg": "train the blog's learner, a policy gradient",
    "evaluate": "score an agent on episodes that training did not use",
    "plot": "compare runs' learning curves with the published ones",
    "record": "record a video of an agent, as a GIF or MP4",
    "play": "play against an agent, with the keyboard",
    "inspect": "draw figures that explain an agent",
    "export": "write an agent as one plain Keras model",
    "study": "run an experiment across seeds, and test its claims",
}


def main(arguments: Sequence[str] | None = None, program: str | None = None) -> int:
    """Run a command and return its exit status. `program` is how the user called it."""
    with protect_standard_streams():
        try:
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments), program)
        except PongError as error:
            print(f"error: {error.format_message(format_flag)}", file=sys.stderr)
            return 2
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            print(f"error: {location}{error.strerror or error}", file=sys.stderr)
            return 1
        except MemoryError:
            print("error: out of memory", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return 128 + signal.SIGINT


def _dispatch(arguments: list[str], program: str | None) -> int:
    command = _build_parser().parse_args(arguments[:1] or ["--help"]).command
    module_name, *variant = command.split("-")
    with exit_on_interrupt():
        module = importlib.import_module(f"{__name__}.{module_name}")
    status = module.run_command(arguments[1:], program or f"keras-pong {command}", *variant)
    sys.stdout.flush()  # so that a full disk is reported
    return status or 0


def _build_parser() -> Parser:
    parser = Parser(
        "keras-pong",
        "Learn deep reinforcement learning from Pong. Each command has its own --help.",
        epilog="\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    parser.add_argument("--version", action="version", version=f"keras-pong {__version__}")
    return parser
