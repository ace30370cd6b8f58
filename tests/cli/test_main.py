"""The program as a user runs it: what it prints, and its exit status."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import helpers
import pytest

from keras_pong import DQNConfig, PGConfig
from keras_pong.cli import main
from keras_pong.cli.progress import ProgressCallback
from keras_pong.config.settings import format_flag
from keras_pong.storage.run_directory import RunDirectory
from keras_pong.training.trainer import Callback

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "keras_pong"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and quoting")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "invalid choice"),
        ("train-dqn --step 5", "did you mean '--steps'?"),
        ("train-dqn --steps", "expected one argument"),
        ("train-dqn --steps 0", "--steps cannot be '0'"),
        ("train-dqn --steps 1.5", "--steps cannot be '1.5'"),
        ("train-dqn --resume dqn-atari", "shipped agent, which has no checkpoint"),
        ("train-dqn --learner mine.py", "write FILE.py:NAME"),
        ("train-dqn --learner mine.py:Mine", "mine.py does not exist"),
        ("train-dqn --env Pendulum-v1", "cannot use continuous ones"),
        ("train-dqn --env Cartpole-v1", "did you mean 'CartPole-v1'?"),
        ("train-dqn --network nature", "needs frames of at least 36 x 36"),
        ("train-pg --preset paper", "choose fast or blog"),
        ("train-pg --sticky-actions 1", "--sticky-actions cannot be"),
        ("train-pg --network custom", "keras_pong.train"),
        ("train-pg --resume nowhere", "nowhere does not exist"),
        ("train-pg --config nowhere", "cannot read nowhere"),
        ("evaluate nobody", "nobody does not exist, and is not a shipped agent"),
        ("evaluate nobody --episodes 0", "--episodes cannot be"),
        ("evaluate dqn-sim --best", "best.keras is missing"),
        ("evaluate dqn-atari --headers", "--headers does not apply"),
        ("export dqn-sim --out policy.h5", "must end in .keras"),
        ("plot .", "no config.json"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    arguments, cause, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cause in helpers.get_cli_error(capsys, *arguments.split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("config_class", [DQNConfig, PGConfig])
def test_help_describes_every_setting(config_class, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([f"train-{config_class.learner}", "--help"])
    words = capsys.readouterr().out.replace(",", " ").split()
    for name, field in config_class.model_fields.items():
        assert format_flag(name) in words and field.description


@pytest.mark.slow
def test_help_and_invalid_input_do_not_load_keras(tmp_path):
    script = """
import contextlib, sys, gymnasium
from keras_pong.cli import main
gymnasium.make("KerasPong/Pong-v0").reset()
for command in "train-dqn", "train-pg", "evaluate", "plot", "export":
    for flags in ["--help"], ["--wrong"], ["nobody"], ["--replay-size", "1e12"]:
        with contextlib.suppress(SystemExit):
            main([command, *flags])
main(["evaluate", "dqn-sim", "--best"])
sys.exit("tensorflow" in sys.modules or "keras" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stderr


@posix_only
@pytest.mark.slow
def test_sigterm_while_backend_loads_prints_working_command(tmp_path, monkeypatch, capsys):
    name = "élan [bold] (run 1)"
    flags = [*helpers.DQN_FLAGS, "--steps", "20", "--evaluation-episodes", "1", "--out", name]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "train-dqn", *flags], cwd=tmp_path, **pipes) as process:
        opening = process.stdout.readline() + process.stdout.readline()
        process.terminate()
        output, error = process.communicate()
    assert "preset paper" in opening and "simulator" in opening and "20 steps" in opening
    assert (process.returncode, error) == (128 + signal.SIGTERM, "")
    assert f"Directory: {name}\n" in output and "Saved at step 0" in output

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(output.splitlines()[-1])[1:]) == 0
    output = capsys.readouterr().out
    assert "Finished 20 steps" in output and "Hit rate" in output and f"{name}/curve.png" in output
    assert "Nothing was learnt" in output
    assert "\x1b" not in output  # plain lines, since this is not a terminal
    assert (tmp_path / name / "curve.png").read_bytes().startswith(b"\x89PNG")

    assert main(["evaluate", name, "--best", "--episodes", "2", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["episodes"], summary["model_step"]) == (2, 20)
    assert summary["hit_rate"] == summary["hits"] / (summary["hits"] + summary["points_lost"])
    assert "train_dqn.py" in helpers.get_cli_error(capsys, "train-pg", "--resume", name)


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "module"),
    [
        ([sys.executable, ROOT / "train_dqn.py"], "numpy"),
        ([sys.executable, ROOT / "train_pg.py"], "ale_py"),
        ([Path(sysconfig.get_path("scripts"), "keras-pong"), "train-dqn"], "pydantic"),
        ([*PROGRAM, "train-pg"], "cv2"),
        ([*PROGRAM, "evaluate", "dqn-sim"], "keras"),
    ],
    ids=["train_dqn.py", "train_pg.py", "keras-pong", "python -m", "evaluate"],
)
def test_sigint_during_imports_exits_without_traceback(command, module, tmp_path):
    """A module that shadows a library sends the signal, and converts errors as extensions do."""
    (tmp_path / f"{module}.py").write_text(
        "import signal\n"
        "try: signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt: raise ImportError('initialization failed')\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "Interrupted.\n")


def test_sigint_during_last_row_finishes_with_status_130(tmp_path, monkeypatch, capsys):
    class Interruption(Callback):
        def on_log(self, trainer, row):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("keras_pong.api.make_callbacks", lambda _: [Interruption()])
    assert main(["train-dqn", *helpers.DQN_FLAGS, "--steps", "8", "--out", str(tmp_path)]) == 130
    assert "Finished 8 steps" in capsys.readouterr().out
    assert RunDirectory(tmp_path).read_result()["outcome"] == "finished"


@posix_only
@pytest.mark.slow
def test_run_outlives_its_pipe_and_saves_on_sighup(tmp_path):
    """As `2>&- | head -3`, in an ASCII locale."""
    directory = RunDirectory(tmp_path / "Zoë")
    flags = [*helpers.DQN_FLAGS, "--steps", "1e9", "--out", directory.path]

    def prepare_child():
        os.close(2)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    options = {"env": os.environ | {"PYTHONIOENCODING": "ascii"}, "preexec_fn": prepare_child}
    with subprocess.Popen([*PROGRAM, "train-dqn", *flags], stdout=-1, **options) as process:
        try:
            lines = [process.stdout.readline() for _ in range(3)]
            process.stdout.close()
            helpers.wait_until(lambda: directory.metrics_path.exists() and directory.read_rows())
        finally:
            process.send_signal(signal.SIGHUP)
    assert lines[2].endswith(b"Zo\\xeb\n")
    assert process.returncode == 129
    status = directory.read_model_status()
    assert status.run_state == "interrupted"
    assert status.step == directory.read_result()["steps"] >= 100


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("--help >&-", 0), ("evaluate nobody 2>&-", 2), ("evaluate nobody <&- >&- 2>&-", 2)],
)
def test_closed_stream_keeps_exit_status(arguments, expected):
    process = subprocess.run(f"{shlex.join(PROGRAM)} {arguments}", shell=True, capture_output=True)
    assert (process.returncode, process.stdout, process.stderr) == (expected, b"", b"")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "figure"),
    [
        ("train-dqn --preset paper --steps 600 --frame-skip 4", "hit rate"),
        ("train-pg --steps 600 --games 2", "points won"),
    ],
)
def test_short_budget_has_figures_and_curve(arguments, figure, tmp_path, capsys):
    flags = ["--evaluation-episodes", "0", "--replay-size", "600", "--out", str(tmp_path)]
    assert main([*arguments.split(), *flags]) == 0
    output = capsys.readouterr().out
    assert f"100%  step 600  {figure}" in output and "Nothing was learnt" in output
    assert [row["step"] for row in helpers.read_rows(tmp_path)] == list(range(60, 601, 60))
    assert (tmp_path / "curve.png").is_file()


def test_terminal_shows_bar_with_score_and_remaining_time(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("keras_pong.cli.progress.time", clock)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    progress = ProgressCallback(PGConfig(env="atari", steps=400), False, None)
    trainer = SimpleNamespace(step_count=0, rows=[])
    progress.on_training_start(trainer)
    clock.monotonic, trainer.step_count = lambda: 100, 200
    progress.on_log(trainer, {"score": -20.5, "points_won": 1, "points_lost": 3})
    progress.on_step(trainer)
    progress.on_close()
    output = capsys.readouterr().out
    assert "━" in output and "step 200  score -20.5  points won 25%  0:01:40 left" in output
