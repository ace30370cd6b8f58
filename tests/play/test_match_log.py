"""The match log, and its tally."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from keras_pong import PongError
from keras_pong.cli import main
from keras_pong.play import tally
from keras_pong.play.match import PlaySettings
from keras_pong.play.match_log import COLUMNS, MatchLog, MatchRecord

HEADER = "player,agent,level,player_score,agent_score"


@pytest.fixture
def log(tmp_path):
    return MatchLog(tmp_path / "log.csv")


def make_fake_match(player="Player", player_score=3, agent_score=21):
    settings = PlaySettings(player=player, level="hard")
    return SimpleNamespace(
        settings=settings, player_score=player_score, agent_score=agent_score, frame_count=9
    )


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-1", "@SUM(A1)", "007", "'x"])
def test_name_is_escaped(log, name):
    log.append(make_fake_match(name), "run;=1")
    log.append(make_fake_match('É, "b"'), "run")
    rows = list(csv.DictReader(log.path.read_text(encoding="utf-8-sig").splitlines()))
    assert (rows[0]["player"], rows[0]["agent"]) == ("'" + name, "run =1")
    assert [record.player for record in log.read_records()] == [name, 'É, "b"']


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("added_column", ["", "Notes, if any", "Notes; Ann's"])
def test_spreadsheet_round_trip(log, delimiter, quoting, added_column):
    row = ["09.01.2027 13:00", "'007", "run", "easy", 19, 21, 900, 60, 1]
    with log.path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([[added_column, *COLUMNS], ["a, b; c", *row]])
    log.append(make_fake_match("Zoë"), "run")
    assert log.read_records() == [
        MatchRecord("007", "run", "easy", 19, 21),
        MatchRecord("Zoë", "run", "hard", 3, 21),
    ]


def test_append_keeps_layout(log):
    saved = "\ufeff\r\nAgent Score;Notes;Player;Agent;Level;Player Score\r\n;;;;;\r\n"
    saved += "21,0;close;A\xa0 1;run;Easy;19"
    log.path.write_bytes(saved.encode())
    log.append(make_fake_match("B"), "run")
    assert log.read_records() == [
        MatchRecord("A 1", "run", "easy", 19, 21),
        MatchRecord("B", "run", "hard", 3, 21),
    ]
    assert log.path.read_bytes() == (saved + "\r\n21;;B;run;hard;3\r\n").encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,score\n1,2\n", "not a match log"),
        (f"Class 1\n{HEADER}\n", "first line must name the columns .* it is 'Class 1'"),
        (f"{HEADER}\nA,run,easy,3,22\n", "line 2: agent_score is '22'"),
        (f"{HEADER}\n\nA,run,tough,3,21\n", "line 3: level is 'tough'"),
        (f"{HEADER}\nA,run,easy\n", "line 2: player_score is ''"),
    ],
)
def test_invalid_log(log, text, message):
    log.path.write_text(text)
    with pytest.raises(PongError, match=message):
        log.check_writable()


def test_decomposed_accent_is_same_player(log):
    log.path.write_text(f"{HEADER}\nZoe\u0308,run,hard,3,21\n", encoding="utf-8")
    assert log.read_records() == [MatchRecord("Zo\xeb", "run", "hard", 3, 21)]


def test_home_directory_is_expanded():
    assert MatchLog("~/log.csv").path == Path.home() / "log.csv"


def test_tally_needs_no_display_and_replaces_nothing(log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pygame", None)
    for scores in (3, 21), (21, 19), (0, 5), (1, 21):
        log.append(make_fake_match(r"$\x$", *scores), "run")
    assert list(tally.compute_totals(log.read_records()).values()) == [(25, 66, 1, 2, 1)]
    Path("tally.png").write_text("mine")
    assert main(["play", "--log", "log.csv", "--tally"]) == 0
    assert "25 : 66 in points; won 1, lost 2, gave up 1" in capsys.readouterr().out
    assert Path("tally.png").read_text() == "mine"
    assert Path("tally-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_tally_in_ascii_locale(log, tmp_path):
    log.append(make_fake_match("Zoë"), "run")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}
    flags = ["--log", log.path, "--tally", tmp_path / "a.svg"]
    command = [sys.executable, "-m", "keras_pong", "play", *flags]
    process = subprocess.run(command, env=os.environ | locale, capture_output=True, check=True)
    assert process.stdout.startswith(rb"Zo\xeb against run (hard): 3 : 21")
    assert "Zoë against run" in (tmp_path / "a.svg").read_text(encoding="utf-8")
