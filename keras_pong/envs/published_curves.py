"""Other people's learning curves. reference/README.md credits them."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from keras_pong.envs.spec import PublishedCurve

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"


def load_paper_curve(variant: str, metric: str) -> PublishedCurve:
    """Reward per 10,000 frames against frames, for one of the paper's figures."""
    rows = [row for row in _read_rows("paper_training.csv") if row["variant"] == variant]
    rewards = _parse_column(rows, "reward") * 10_000 / _parse_column(rows, "window")
    label = f"Ganguly (2020), traced: {variant.replace('_', ' ')}"
    return PublishedCurve(label, metric, _parse_column(rows, "step"), rewards)


def load_atari_pong_curves(sticky_actions: float) -> list[PublishedCurve]:
    """Score against steps, for the peers that were trained with these `sticky_actions`."""
    rows_by_label = defaultdict(list)
    for row in _read_rows("atari_peers.csv"):
        if float(row["sticky_actions"]) == sticky_actions:
            rows_by_label[f"{row['source']}: {row['agent']}, as published"].append(row)
    return [
        PublishedCurve(label, "score", _parse_column(rows, "step"), _parse_column(rows, "score"))
        for label, rows in rows_by_label.items()
    ]


def _read_rows(name: str) -> list[dict[str, str]]:
    text = (REFERENCE_DIRECTORY / name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def _parse_column(rows: list[dict[str, str]], name: str) -> np.ndarray:
    return np.array([float(row[name]) for row in rows])
