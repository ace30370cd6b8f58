"""Reading and writing metrics.csv."""

from pathlib import Path

import pytest

from keras_pong import PongError
from keras_pong.storage import metrics_file

ROW = {"step": 100, "seconds": 1.5, "episodes": 0, "reward": -2, "updates": 7, "loss": 1e-5}
ROW |= {"points_won": 0, "points_lost": 2}


@pytest.fixture
def path(tmp_path):
    metrics_file.write_rows(tmp_path / "metrics.csv", [ROW])
    return tmp_path / "metrics.csv"


def test_new_columns_follow_format_1_columns(path):
    rows = [ROW, ROW | {"step": 200, "td_error": 0.5, "my/metric": 3}]
    metrics_file.write_rows(path, rows)
    assert path.read_text().splitlines()[0] == (
        "step,seconds,episodes,score,reward,points_won,points_lost,hits,hit_rate,updates,loss,"
        "entropy,noise,max_q,epsilon,dead_units,evaluation,td_error,my/metric"
    )
    assert metrics_file.read_rows(path) == rows


def test_full_disk_leaves_no_partial_row(path, monkeypatch):
    before, file = path.read_bytes(), path.open("ab", buffering=0)
    file.write = lambda data, write=file.write: write(data[:5])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "open", lambda *_, **__: file)
        metrics_file.append_row(path, ROW | {"step": 200}, metrics_file.BASE_COLUMNS)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", ",,\n\n"),
        lambda text: text.replace("\n", ",notes\n"),
        lambda text: text.replace(",", ", ").upper(),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
)
def test_equivalent_file_gives_same_rows(edit, path):
    path.write_bytes(edit(path.read_text()).encode())
    assert metrics_file.read_rows(path) == [ROW]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",", ";", "separated by commas"),
        ("1.5", '"1,5"', "line 2: seconds is '1,5'"),
        ("1.5", "1,5", "line 2"),
        ("100,", "1.001,", "not a positive integer"),
    ],
)
def test_ambiguous_file_is_rejected(old, new, cause, path):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(PongError, match=cause):
        metrics_file.read_rows(path)
