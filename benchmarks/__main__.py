"""python -m benchmarks [PART ...]: measure what has no result yet, then print the tables."""

import argparse
import importlib
from pathlib import Path

from benchmarks.harness import Results

# Each is a module with `run_benchmark(results)` and `format_results(results)`.
PARTS = (
    *("time_to_score", "resource_limits", "loop_profile", "peers", "shipped_agents"),
    *("command_latency", "feature_latency", "tensorflow_internals", "vector_envs"),
    *("atari_games", "gpu"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} [all]")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results",
        help="where results are stored; name a new directory to measure your own machine",
    )
    parser.add_argument("--print", action="store_true", help="only print what has been measured")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"{name} is not one of {', '.join(PARTS)}")
    for name in arguments.parts or PARTS:
        module = importlib.import_module(f"benchmarks.{name}")
        results = Results(arguments.results / f"{name}.json")
        if not arguments.print:
            module.run_benchmark(results)
        print(
            module.format_results(results) if results.values else f"{name}: no results", end="\n\n"
        )


if __name__ == "__main__":
    main()
