"""Write the reference curves that ship with the package, from the published blog-reference study.

python -m benchmarks.blog_reference
"""

import csv

from benchmarks.harness import ROOT
from keras_pong.envs.published_curves import REFERENCE_DIRECTORY
from keras_pong.studies.records import read_data

COLUMNS = ("step", "points_won", "points_lost", "entropy", "up_share", "down_share")


def main() -> None:
    records = read_data(ROOT / "results" / "blog-reference" / "data.json").runs
    with (REFERENCE_DIRECTORY / "blog_reference.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["seed", *COLUMNS])
        for record in sorted(records, key=lambda record: record.config.seed):
            for values in zip(*(record.columns[name] for name in COLUMNS), strict=True):
                writer.writerow([record.config.seed, *(f"{value:.6g}" for value in values)])


if __name__ == "__main__":
    main()
