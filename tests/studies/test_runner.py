"""Which runs a study trains and reports, and which files it writes. Nothing here trains."""

import json
import re
import shutil
from pathlib import Path

import gymnasium
import helpers
import pytest
from study_helpers import (
    ARMS,
    CLAIM,
    MEASURE,
    append_text,
    copy_package_source,
    write_custom_study,
    write_study,
)

import keras_pong
from keras_pong import PongError
from keras_pong.cli import main
from keras_pong.learners.dqn.presets import PAPER
from keras_pong.storage.run_directory import SHIPPED_AGENTS

pytestmark = pytest.mark.usefixtures("fake_jobs")
OUT = Path("runs/studies")
STORE, DATA = OUT / "_runs", OUT / "mine/data.json"


def get_keys(report):
    return [record.key for record in report.get_records()]


def read_stored_keys():
    return [run["key"] for run in json.loads(DATA.read_text())["runs"]]


def test_data_file_keys(tmp_path):
    keras_pong.study(write_study(tmp_path))
    data = json.loads(DATA.read_text())
    assert list(data) == ["format_version", "study_file", "code", "arms", "runs"]
    assert (data["format_version"], data["study_file"]) == (2, "../../../mine.toml")
    assert list(data["runs"][0]) == [
        *("key", "outcome", "steps", "seconds", "measured", "protocols", "hardware", "versions"),
        *("source_hash", "code_hashes", "probe_hash", "settings", "log"),
    ]


def test_equal_settings_share_a_run(tmp_path, fake_jobs):
    body = "[arms.a]\n[arms.same]\ngamma = 0.99\nsave_seconds = 5\n[arms.other]\ngamma = 0.5"
    path = write_study(tmp_path, body, seeds=(1, 2))
    a, same, other, a_with_seed_2, *_ = get_keys(keras_pong.study(path))
    assert a == same and len(fake_jobs) == 4
    assert len({a, other, a_with_seed_2, get_keys(keras_pong.study(path, quick=True))[0]}) == 4


def test_edited_algorithm_is_retrained(tmp_path, monkeypatch, fake_jobs):
    source = copy_package_source(tmp_path, monkeypatch)
    path = write_study(tmp_path)
    old_keys = get_keys(keras_pong.study(path))
    append_text(source / "learners/policy_gradient/learner.py", "x = 1")
    assert get_keys(keras_pong.study(path)) == old_keys
    assert len(fake_jobs) == 2

    append_text(source / "learners/dqn/learner.py", "DQN.update = print")
    assert get_keys(keras_pong.study(path, redraw=True)) == old_keys
    (new_key,) = get_keys(keras_pong.study(path, arms="a"))
    assert fake_jobs[2:] == ["a, seed 1"] and new_key not in old_keys
    assert get_keys(keras_pong.study(path, redraw=True)) == [new_key]  # without the old `b`
    assert read_stored_keys() == [*old_keys, new_key]


def test_extend_keeps_runs_of_other_code(tmp_path, monkeypatch, fake_jobs):
    source = copy_package_source(tmp_path, monkeypatch)
    path = write_study(tmp_path, seeds=(1, 2, 3))
    keys = []
    for seed_count in 1, 2:
        report = keras_pong.study(path, seed_count=seed_count, extend=True)
        assert get_keys(report)[:-2] == keys and len(fake_jobs) == 2 * seed_count
        keys = get_keys(keras_pong.study(path, redraw=True))
        append_text(source / "learners/dqn/learner.py", f"x = {seed_count}\n")

    write_study(tmp_path, ARMS.replace("0.5", "0.6") + MEASURE, seeds=(1, 2))
    keras_pong.study(path, extend=True)
    assert fake_jobs[4:] == ["b, seed 1", "b, seed 2"]
    assert not set(get_keys(keras_pong.study(path))) & set(keys)


def test_backend_option_extends_runs_of_another_backend(tmp_path, fake_jobs):
    def get_backends(report, arm):
        return [record.settings["backend"] for record in report.get_records(arm)]

    path = write_study(tmp_path, seeds=(1, 2, 3))
    keras_pong.study(path, seed_count=1)
    keras_pong.study(path, seed_count=2, extend=True, backend="jax")
    keras_pong.study(path, extend=True)
    assert len(fake_jobs) == 6
    report = keras_pong.study(path, redraw=True)
    assert get_backends(report, "a") == ["tensorflow", "jax", "tensorflow"]
    page = (report.folder / "README.md").read_text("utf-8")
    assert re.search(r"2 runs \(seeds 2\): Trained by keras-pong \S+ on JAX", page)
    assert get_backends(keras_pong.study(path, backend="jax"), "a") == ["jax"] * 3


def test_backend_option_leaves_an_arms_own_backend(tmp_path, fake_jobs):
    path = write_study(tmp_path, '[arms.a]\n[arms.b]\nbackend = "tensorflow"\n' + MEASURE)
    report = keras_pong.study(path, backend="jax")
    assert [r.settings["backend"] for r in report.get_records()] == ["jax", "tensorflow"]


def test_edited_probes_measure_again(tmp_path, monkeypatch, fake_jobs):
    source = copy_package_source(tmp_path, monkeypatch)
    path = write_study(tmp_path)
    keys = get_keys(keras_pong.study(path))
    append_text(source / "studies/probes.py", "x = 1")
    report = keras_pong.study(path, arms="a")
    assert (get_keys(report), fake_jobs[2:]) == (keys, ["a, seed 1"])
    assert report.values("b", "hit_rate") == {}


def test_edited_settings_leave_out_runs(tmp_path, capsys):
    path = write_study(tmp_path)
    keras_pong.study(path)
    assert not keras_pong.study(path, quick=True, redraw=True).records
    write_study(tmp_path, ARMS.replace("0.5", "0.6") + MEASURE + CLAIM)
    for options in {"redraw": True}, {"arms": "a"}:
        assert keras_pong.study(path, **options).verdicts == {"A beats B": "not run"}
        assert "mine: leaving out 1 stored runs" in capsys.readouterr().out


def test_redraw_after_preset_change(tmp_path, monkeypatch, fake_jobs):
    path = write_study(tmp_path)
    keys = get_keys(keras_pong.study(path))
    monkeypatch.setitem(PAPER["any"], "random_stay", 0.2)
    assert get_keys(keras_pong.study(path, redraw=True)) == keys
    assert "`random_stay=0.9`" in (OUT / "mine/README.md").read_text("utf-8")
    assert not set(get_keys(keras_pong.study(path))) & set(keys)


def test_changed_initial_weights_are_retrained(tmp_path, fake_jobs):
    agent = shutil.copytree(SHIPPED_AGENTS / "dqn-sim", tmp_path / "work/agent")
    path = write_study(tmp_path / "work", "[arms.a]", init_from="agent")
    assert keras_pong.study(path).get_records()[0].settings["init_from"] == "agent"
    keras_pong.study(path)
    assert len(fake_jobs) == 1
    shutil.copy(SHIPPED_AGENTS / "dqn-atari/model.keras", agent)
    keras_pong.study(path)
    assert len(fake_jobs) == 2


@pytest.mark.parametrize(
    ("old", "new", "job_count"),
    [
        ("scale * self", "scale / self", 2),
        ("Dense(7", "Dense(8", 2),
        ("position += 1", "position += 5", 2),
        ("import keras\n", "import keras  # a comment\n\n", 0),
    ],
)
def test_edited_custom_code_is_retrained(tmp_path, fake_jobs, old, new, job_count):
    path = write_custom_study(tmp_path / "work")
    keras_pong.study(path)
    source = path.with_name("custom.py")
    source.write_text(source.read_text().replace(old, new))
    fake_jobs.clear()
    keras_pong.study(path)
    assert len(fake_jobs) == job_count


def test_redraw_imports_no_code(tmp_path):
    path = write_custom_study(tmp_path / "work")
    keys = get_keys(keras_pong.study(path))
    del gymnasium.registry["StudyCorridor-v0"]
    for directory in path.parent, OUT / "mine":
        (directory / "custom.py").write_text("open('imported', 'w').close()")
    page = OUT / "mine/README.md"
    expected = page.read_text("utf-8")
    assert "custom.py:ScaledDQN" in expected and "`scale=4`" in expected
    page.unlink()
    assert main(["study", "--redraw"]) == 0
    assert page.read_text("utf-8") == expected
    assert get_keys(keras_pong.study(path, redraw=True)) == keys
    keras_pong.study(write_study(tmp_path, name="other"))  # which rebuilds the index
    assert not Path("imported").exists()


def test_learner_from_python(tmp_path):
    class Mine(keras_pong.DQN):
        pass

    def get_learners(path, learner):
        keras_pong.study(path, learner=learner)
        records = keras_pong.study(path, redraw=True).get_records()
        return ["learner Mine" in record.code for record in records]

    assert get_learners(write_study(tmp_path), Mine) == [True, True]
    assert 'keras_pong.study("mine.toml", learner=...)' in (OUT / "README.md").read_text("utf-8")
    assert get_learners(write_study(tmp_path), None) == [False, False]
    path = write_study(tmp_path, '[arms.a]\n[arms.b]\nlearner = "Mine"')
    assert get_learners(path, Mine) == get_learners(path, {"Mine": Mine}) == [False, True]
    with pytest.raises(PongError, match="unknown learner 'Mine'"):
        keras_pong.study(path)
    with pytest.raises(PongError, match="learner gives 'Other', which no arm uses"):
        keras_pong.study(path, learner={"Mine": Mine, "Other": Mine})


def test_redraw_with_changed_rule_gives_one_verdict(tmp_path):
    path = write_study(tmp_path, seeds=(1, 2, 3))
    assert keras_pong.study(path).verdicts == {"A beats B": "holds"}
    path.write_text(path.read_text().replace("> 0", "< 0"))
    assert main(["study", str(path), "--redraw"]) == 0
    for page in OUT / "README.md", OUT / "mine/README.md":
        text = page.read_text("utf-8")
        assert "**doesn't hold**" in text and "**holds**" not in text


def test_dropped_seed_is_kept(tmp_path, fake_jobs):
    keys = get_keys(keras_pong.study(write_study(tmp_path, seeds=(1, 2))))
    shutil.rmtree(STORE)
    assert len(keras_pong.study(write_study(tmp_path, seeds=(1,))).records) == 2
    assert get_keys(keras_pong.study(write_study(tmp_path, seeds=(1, 2)))) == keys
    assert len(fake_jobs) == 4 and sorted(read_stored_keys()) == sorted(keys)


def test_retraining_keeps_earlier_measurements(tmp_path):
    (key,) = get_keys(keras_pong.study(write_study(tmp_path, "[arms.a]\n" + MEASURE)))
    shutil.rmtree(STORE)
    keras_pong.study(write_study(tmp_path, "[arms.a]\n[measure]\nscore = {}"))
    runs = json.loads(DATA.read_text())["runs"]
    assert [(run["key"], *run["measured"]) for run in runs] == [
        (key, "hit_rate episode_frames=200 episodes=4"),
        (key, "score"),
    ]


@pytest.mark.parametrize("name", ["README.md", "figure.png", "data.json", "mine.toml"])
def test_user_file_is_not_replaced(tmp_path, capsys, fake_jobs, name):
    path = write_study(tmp_path)
    Path("mine").mkdir()
    Path("mine", name).write_text("My notes")
    assert str(Path("mine", name)) in helpers.get_cli_error(capsys, "study", path, "--out", ".")
    assert helpers.read_files(Path("mine")) == {name: b"My notes"}
    assert not fake_jobs


def test_edited_page_is_not_replaced(tmp_path):
    path = write_study(tmp_path / "mine")
    keras_pong.study(path, out=".")
    append_text(Path("mine/README.md"), "My notes")
    with pytest.raises(PongError, match="was edited"):
        keras_pong.study(path, out=".", redraw=True)
    assert Path("mine/README.md").read_text("utf-8").endswith("My notes")


@pytest.mark.parametrize("is_first_deleted", [False, True])
def test_second_study_with_same_name_is_refused(tmp_path, is_first_deleted):
    first = write_study(tmp_path / "first")
    keras_pong.study(first)
    expected = helpers.read_files(OUT / "mine")
    second = write_study(tmp_path / "second", ARMS + MEASURE + CLAIM.replace("A beats", "A tops"))
    if is_first_deleted:
        first.unlink()
    for redraw in False, True:
        with pytest.raises(PongError, match="another study with the same file name"):
            keras_pong.study(second, redraw=redraw)
    assert helpers.read_files(OUT / "mine") == expected


def test_moved_study_can_be_edited(tmp_path):
    keras_pong.study(write_study(tmp_path / "first"))
    shutil.rmtree("first")
    assert len(keras_pong.study(write_study(tmp_path / "second", seeds=(1, 2))).records) == 4
    assert len(keras_pong.study(write_study(tmp_path / "second", "[arms.new]")).records) == 1


def test_home_paths_are_expanded(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    write_study(tmp_path / "home")
    report = keras_pong.study("~/mine.toml", out="~/out", store=Path("~/store"))
    assert report.folder == tmp_path / "home/out/mine"
    assert len(list(Path("home/store").iterdir())) == 2
    assert not Path("~").exists()
