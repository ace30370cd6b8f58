"""A study's Markdown and figure."""

import io

import pytest
from markdown_it import MarkdownIt
from study_helpers import ARMS, CLAIM, MEASURE, make_fake_report, write_study

from keras_pong.studies import pages
from keras_pong.studies.study_file import load_study
from keras_pong.studies.verdicts import NOT_RUN

HIGH, LOW = (0.9, 0.8, 0.85), (0.2, 0.25, 0.2)
MARKUP = rf"<b>a</b> *b* _c_ `d` [e](f) &amp; | \| ~~g~~ $\x$ {pages.END_MARKER}"


def test_index_keeps_surrounding_text(tmp_path):
    study = load_study(write_study(tmp_path, seeds=(1, 2, 3)))
    text = pages.format_index("Before\n", [make_fake_report(study, tmp_path)])
    assert NOT_RUN in text
    text = pages.format_index(text + "After\n", [make_fake_report(study, tmp_path, a=HIGH, b=LOW)])
    assert text.startswith("Before\n") and text.endswith("After\n")
    assert "**holds**" in text and "0.633 [0.444, 0.823]" in text and NOT_RUN not in text


def test_user_text_is_not_markup(tmp_path):
    claim = CLAIM.replace('"A beats B"', f"'{MARKUP}'") + f"source = '{MARKUP}'"
    path = write_study(tmp_path, ARMS + MEASURE + claim, header=f"title = '{MARKUP}'")
    report = make_fake_report(load_study(path), tmp_path, a=HIGH, b=LOW)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(pages.format_page(report))
    texts = [[(t.type, t.content) for t in token.children or ()] for token in tokens]
    assert texts.count([("text", MARKUP)]) == 3
    index = pages.format_index("", [report])
    assert pages.format_index(index, [report]) == index


def test_missing_metric_is_reported(tmp_path):
    path = write_study(tmp_path, ARMS + MEASURE + "hitrate = {}")
    report = make_fake_report(load_study(path, import_code=False), tmp_path, a=HIGH)
    assert "No run logged 'hitrate'; did you mean 'hit_rate'?" in pages.format_page(report)


@pytest.mark.slow
def test_figure_overlays_arms(tmp_path):
    study = load_study(write_study(tmp_path, seeds=(1, 2), header=f"title = '{MARKUP}'"))
    report = make_fake_report(study, tmp_path, a=HIGH, b=LOW)
    for (arm, seed), record in report.records.items():
        record.log = {"step": [100, 200], "hit_rate": [0, seed / 4 if arm == "a" else 0]}
    figure = report.figure()
    figure.savefig(io.BytesIO())  # which fails if the title is parsed as mathematics
    _, ax = figure.axes
    first, second, _ = ax.get_lines()  # the last is y = 0
    assert (first.get_label(), first.get_xydata().tolist()) == ("a", [[800, 0], [1600, 0.375]])
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0, 0.25, 0.5}

    report.records = {trial: record for trial, record in report.records.items() if trial[0] == "a"}
    lines = report.figure().axes[1].get_lines()
    assert [line.get_ydata()[-1] for line in lines] == [0.375, 0.25, 0.5, 0]
