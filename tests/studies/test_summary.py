"""The index in words, and the project's own, which must follow the published data."""

from pathlib import Path

import pytest
from study_helpers import ARMS, CLAIM, MEASURE, make_fake_report, write_study

from keras_pong import PongError
from keras_pong.plotting.published_runs import load_published_arm
from keras_pong.studies import summary
from keras_pong.studies.study_directory import StudyDirectory
from keras_pong.studies.study_file import load_shipped_studies, load_study

RESULTS = Path(__file__).parents[2] / "results"
ROW = '[[tables.Mine]]\nstudy = "mine"\nclaim = "beats"\nmargin_format = ".0%"\nfinding = "{}"\n'
FIGURE = '[figures.both]\nstudy = "mine"\narm = "a"\nmetric = "hit_rate"\n'


def write_summary(directory, text, **hit_rates):
    path = write_study(directory, f"{ARMS}{MEASURE}{CLAIM}margin = 0.05", seeds=(1, 2, 3))
    (directory / "README.toml").write_text(text)
    report = make_fake_report(load_study(path), directory, **hit_rates)
    return summary.write_summary(directory, [report])


def test_row_follows_the_data(tmp_path):
    row = ROW.format("{a.hit_rate:.0%}, or {a.hit_rate - b.hit_rate:+.1%:ci} more")
    assert "| A beats B |  |  | 0 | not run |" in write_summary(tmp_path, row)
    # The half-width is 4.303 * 0.01 / sqrt(3).
    text = write_summary(tmp_path, row, a=(0.5, 0.51, 0.52), b=[0.5] * 3)
    finding = "51%, or +1.0% (\N{MINUS SIGN}1.5% to +3.5%) more"
    assert f"| {finding} | [6](mine/README.md) | **no effect larger than 5%** |" in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROW.format("{c.hit_rate:.0%}"), "unknown arm 'c'"),
        (ROW.format("{a.hit_rate:percent}"), "cannot read the placeholder"),
        (ROW.replace("beats", "loses"), "0 claims of mine contain 'loses'"),
        (FIGURE.replace("both", '"../both"'), "letters, digits"),
    ],
)
def test_invalid_summary(tmp_path, text, cause):
    with pytest.raises(PongError, match=cause):
        write_summary(tmp_path, text, a=[0.5] * 3, b=[0.5] * 3)


def test_user_figure_is_not_replaced(tmp_path):
    (tmp_path / "both.png").write_text("Mine")
    with pytest.raises(PongError, match=r"both\.png"):
        write_summary(tmp_path, FIGURE, a=[0.5] * 3)
    assert (tmp_path / "both.png").read_text() == "Mine"


@pytest.mark.slow
def test_published_page_and_logs_follow_the_data(tmp_path):
    """After a failure, run `keras-pong study --redraw --out results`."""
    reports = [StudyDirectory(study, RESULTS).read_report() for study in load_shipped_studies()]
    (tmp_path / "README.toml").write_bytes((RESULTS / "README.toml").read_bytes())
    assert summary.write_summary(tmp_path, reports) in (RESULTS / "README.md").read_text("utf-8")
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["blog.png", "paper.png"]
    for report in reports:
        arm, logs = next(iter(report.get_logs().items()), (None, None))
        if logs:
            shipped = load_published_arm(f"{report.study.name}:{arm}")
            assert [c["reward"].sum() for _, c in shipped] == [c["reward"].sum() for _, c in logs]
