"""`keras-pong plot`."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from keras_pong import api
from keras_pong.cli.flags import Parser
from keras_pong.storage.output_paths import OutputSettings


def run_command(arguments: Sequence[str], program: str) -> None:
    parser = Parser(
        program,
        "Draw learning curves beside the published ones. Runs that differ only by seed share a "
        "mean.",
    )
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="a run directory, a shipped agent, or a published arm: paper-full, or STUDY:ARM as in "
        "paper-colours:white",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="a .png, .pdf or .svg; an earlier plot is redrawn [curves.png]",
    )
    parser.add_argument(
        "--metric",
        metavar="NAME",
        action="append",
        default=[],
        help="a column of metrics.csv to draw; repeat it for more panels [the environment's own]",
    )
    parser.add_argument(
        "--label",
        metavar="TEXT",
        action="extend",
        nargs="+",
        default=[],
        help="the legend's text for each RUN, in order [the run's flags]",
    )
    parser.add_argument(
        "--no-published",
        dest="published",
        action="store_false",
        help="hide the published curves and the reference runs",
    )
    parser.add_settings(OutputSettings, title="output")
    values = parser.parse_values(arguments)

    out = values["out"] or _find_default_path()
    options = {name: values[name] for name in ("metric", "label", "published")}
    overwrite = OutputSettings.from_mapping(values).overwrite
    api.plot(*values["runs"], out=out, overwrite=overwrite, **options)
    print(f"Wrote {out}")


def _find_default_path() -> Path:
    """The first of curves.png, curves-2.png, ... that is unused or holds one of our figures."""
    from keras_pong.plotting.figures import is_own_figure  # `--help` does not load Matplotlib

    numbered = (Path(f"curves-{number}.png") for number in itertools.count(2))
    paths = itertools.chain([Path("curves.png")], numbered)
    return next(path for path in paths if not path.exists() or is_own_figure(path))
