"""`keras-pong study`."""

import argparse
import sys
from collections.abc import Sequence

from keras_pong.cli.flags import Parser
from keras_pong.interrupts import exit_on_interrupt
from keras_pong.studies import study_file
from keras_pong.studies.options import StudyOptions

FAILED_STATUS = 1


def run_command(arguments: Sequence[str], program: str) -> int:
    values = _build_parser(program).parse_values(arguments)
    names = values.pop("studies", [])
    options = StudyOptions(**values)
    if not names and not options.redraw:
        _print_studies()
        return 0
    with exit_on_interrupt():
        from keras_pong.studies import runner

    reports = runner.run_studies(names, options)
    for report in reports:
        if report.records:
            print(f"\n{report}\nTables and figure: {report.folder}")
        elif names and options.redraw:
            print(f"{report.study.name}: {report.folder} has no run of this study to redraw.")
    print(f"All claims: {options.out / 'README.md'}")
    failures = [f"{report.study.name}: {text}" for report in reports for text in report.failures]
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return FAILED_STATUS if failures else 0


def _print_studies() -> None:
    print(f"{'Study':<19}{'Runs':>4}{'Core-minutes':>14}")
    for study in study_file.load_shipped_studies():
        cost = f"{study.core_minutes:g}" if study.core_minutes else ""
        print(f"{study.name:<19}{len(study.trials):>4}{cost:>14}  {study.title}")
    print("Costs are rough, and less where studies share runs. To write one, see docs/studies.md.")


def _build_parser(program: str) -> Parser:
    parser = Parser(
        program,
        "Train a study's arms across seeds, then write its tables and figure. "
        "Without a study, list the project's.",
        argument_default=argparse.SUPPRESS,
    )
    add, defaults = parser.add_argument, StudyOptions()
    add("studies", metavar="STUDY", nargs="*", help="one of the project's, or a .toml file")
    add("--quick", action="store_true", help="a short trial, separate from the full results")
    add("--redraw", action="store_true", help="only rebuild tables and figures; by default all")
    add("--arms", metavar="A,B", help="train only these arms for now")
    add("--seed-count", metavar="N", help="train only the first N seeds for now")
    add("--extend", action="store_true", help="keep reported runs, whatever code trained them")
    add("--backend", metavar="NAME", help="for arms that set none: tensorflow, or jax for a GPU")
    add("--workers", metavar="N", help="the number of parallel runs [one per core]")
    add("--scheduler", metavar="ADDRESS", help="train on this Dask cluster instead")
    add("--out", metavar="DIR", help=f"the directory for tables and figures [{defaults.out}]")
    add("--store", metavar="DIR", help=f"the directory for all studies' runs [{defaults.store}]")
    return parser
