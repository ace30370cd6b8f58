"""Learning curves: their units, their protocols, and which runs are drawn together."""

import itertools
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import get_cli_error

from keras_pong import DQNConfig, PGConfig, PongError, plot
from keras_pong.cli import main
from keras_pong.plotting import figures, reference_runs
from keras_pong.storage import config_file, metrics_file
from keras_pong.storage.config_file import CustomLearner, RunMetadata

BLANK_ROW = {"seconds": 1, "episodes": 0, "reward": 0, "points_won": 0, "points_lost": 0}


@pytest.fixture
def write_run(tmp_path, monkeypatch):
    """Writes the run directories run0, run1, ... from a config and columns of metrics."""
    monkeypatch.chdir(tmp_path)
    numbers = itertools.count()

    def write(config, step=(1000, 2000), custom_learner=None, **columns):
        path = Path(f"run{next(numbers)}")
        path.mkdir()
        metadata = RunMetadata(custom_learner=custom_learner)
        (path / "config.json").write_text(config_file.format_config(config, metadata))
        rows = [BLANK_ROW | {"step": value, "updates": 0} for value in step]
        for name, values in columns.items():
            for row, value in zip(rows, values, strict=True):
                row |= {} if value is None else {name: value}
        metrics_file.write_rows(path / "metrics.csv", rows)
        return path

    return write


def make_atari_config(**settings):
    return DQNConfig(preset="paper", env="atari", **settings)


def plot_row(*runs, **options):
    (subfigure,) = plot(*runs, **options).subfigs
    return subfigure


def get_legend(subfigure):
    return [text.get_text().replace("\n", " ") for text in subfigure.legends[0].get_texts()]


def get_points(line):
    return line.get_xydata().tolist()


def test_simulator_units(write_run):
    config = DQNConfig(preset="paper", frame_skip=4)
    row = plot_row(write_run(config, step=(500, 1500), reward=(-9, 28), hit_rate=(0.2, 0.9)))
    rewards, hit_rates = row.axes
    assert row.get_suptitle() == "The paper's simulator, sticky actions 0: training"
    assert (rewards.get_xlabel(), hit_rates.get_xlabel()) == ("Frames, log scale", "Frames")
    assert rewards.get_ylabel() == "Reward per 10,000 frames, by the paper's rule"
    np.testing.assert_allclose(get_points(rewards.lines[0]), [[2000, -45], [6000, 70]])
    assert get_points(hit_rates.lines[0]) == [[2000, 0.2], [6000, 0.9]]
    assert get_legend(row) == [
        "DQN paper --frame-skip 4 (seed 0)",
        "Ganguly (2020), traced: black bot cropped",
    ]


def test_paper_curve_needs_same_reward_rule(write_run):
    config = DQNConfig(preset="paper", hit_reward="once")
    new_run = write_run(config, reward=(1, 2), paper_reward=(3, 4))
    ours, published = plot_row(new_run).axes[0].lines
    np.testing.assert_allclose(ours.get_ydata(), [30, 40])
    assert published.get_label().startswith("Ganguly")
    ax = plot_row(write_run(config, reward=(1, 2))).axes[0]
    (ours,) = ax.lines
    np.testing.assert_allclose(ours.get_ydata(), [10, 20])
    assert ax.get_ylabel() == "Reward per 10,000 frames"


def test_atari_units_and_empty_cells(write_run):
    run = write_run(make_atari_config(), score=(None, -20), points_won=(0, 1), points_lost=(0, 3))
    row = plot_row(run)
    scores, shares = row.axes
    assert row.get_suptitle() == "Atari Pong, sticky actions 0.25, frame skip 4: training"
    assert scores.get_xlabel() == "Steps (agent decisions, summed over environments), log scale"
    assert scores.get_xscale() == "log"
    assert (scores.get_ylabel(), shares.get_ylabel()) == ("Score per game", "Share of points won")
    assert get_points(scores.lines[0]) == [[2000, -20]]
    assert get_points(shares.lines[0]) == [[2000, 0.25]]


def test_protocols_get_separate_rows(write_run):
    sticky, plain = plot(
        write_run(make_atari_config(), score=(1, 2)),
        write_run(make_atari_config(sticky_actions=0), score=(3, 4)),
    ).subfigs
    assert "sticky actions 0.25," in sticky.get_suptitle()
    assert "sticky actions 0," in plain.get_suptitle()
    for row, scores, source in (sticky, [1, 2], "Dopamine"), (plain, [3, 4], "Stable-Baselines3"):
        ours, *published = row.axes[0].lines
        assert ours.get_ydata().tolist() == scores
        assert [line.get_label().startswith(source) for line in published] == [True, True]


def test_no_published_curve(write_run):
    assert make_atari_config(sticky_actions=0.1).env_spec.get_published_curves() == []
    row = plot_row(write_run(make_atari_config(), score=(1, 2)), published=False)
    assert get_legend(row) == ["DQN paper (seed 0)"]


def test_unregistered_env(write_run):
    config = DQNConfig(env="CartPole-v1").model_copy(update={"env": "Unregistered-v0"})
    row = plot_row(write_run(config, score=(10, 20)))
    (ax,) = row.axes
    assert (row.get_suptitle(), ax.get_ylabel()) == ("Unregistered-v0: training", "Episode return")
    assert get_points(ax.lines[0]) == [[1000, 10], [2000, 20]]


def test_mean_over_seeds(write_run):
    row = plot_row(
        write_run(make_atari_config(seed=1), step=(10, 30), score=(0, 4)),
        write_run(make_atari_config(seed=2, steps=40), step=(10, 20, 40), score=(2, 6, 10)),
        write_run(make_atari_config(seed=1, dueling=True), score=(7, 8)),
    )
    first, second, mean, other = row.axes[0].lines[:4]
    assert get_points(mean) == [[10, 1], [20, 4], [30, 6]]
    assert first.get_color() == second.get_color() == mean.get_color() != other.get_color()
    assert get_legend(row)[:2] == [
        "DQN paper (seeds 1, 2; bold: mean)",
        "DQN paper --dueling (seed 1)",
    ]


def test_custom_networks_are_separate(write_run):
    runs = [write_run(DQNConfig(network="custom", seed=seed)) for seed in range(4)]
    for run, units in zip(runs, (8, 8, 16), strict=False):  # the last run has no model
        with zipfile.ZipFile(run / "model.keras", "w") as archive:
            archive.writestr("config.json", json.dumps({"name": str(run), "units": units}))
    assert get_legend(plot_row(*runs, published=False)) == [
        "DQN fast --network custom: run0, ... (seeds 0, 1; bold: mean)",
        "DQN fast --network custom: run2 (seed 2)",
        "DQN fast --network custom: run3 (seed 3)",
    ]


def test_custom_learners_are_separate(write_run):
    learners = [
        CustomLearner(name="Soft", code_hashes=(code_hash,), settings={"tau": tau})
        for code_hash, tau in (("a", 1), ("a", 1), ("b", 1), ("a", 2))
    ]
    runs = [
        write_run(DQNConfig(seed=seed), custom_learner=learner)
        for seed, learner in enumerate([*learners, None])
    ]
    assert get_legend(plot_row(*runs, published=False)) == [
        "Soft fast --tau 1: run0, ... (seeds 0, 1; bold: mean)",
        "Soft fast --tau 1: run2 (seed 2)",
        "Soft fast --tau 2 (seed 3)",
        "DQN fast (seed 4)",
    ]


def test_repeated_seed_and_repeated_run(write_run):
    first, second = write_run(DQNConfig()), write_run(DQNConfig())
    row = plot_row(first, second, first / ".." / first.name, published=False)
    assert get_legend(row) == ["DQN fast: run0 (seed 0)", "DQN fast: run1 (seed 0)"]


@pytest.mark.slow
def test_labels_are_plain_text(write_run):
    runs = [write_run(DQNConfig(seed=seed, dueling=seed == 4)) for seed in range(5)]
    labels = [r"_$\x$", "Zo\udcc3\udcab", "A", "A", "A"]
    assert get_legend(plot_row(*runs, label=labels, published=False, out="a.png")) == [
        r"_$\x$",
        "Zoë",
        "A: run2, ... (seeds 2, 3; bold: mean)",
        "A: run4",
    ]


def test_any_logged_metric(write_run):
    run = write_run(DQNConfig(frame_skip=2), max_q=(1, 2), my_metric=(3, 4))
    axes = plot_row(run, metric=["my_metric", "max_q"]).axes
    assert [(ax.get_ylabel(), *map(get_points, ax.lines)) for ax in axes] == [
        ("my_metric", [[2000, 3], [4000, 4]]),
        ("Highest Q-value", [[2000, 1], [4000, 2]]),
    ]


@pytest.mark.parametrize(
    ("settings", "step", "metric", "reason"),
    [
        ({}, (), "score", "No row has been logged yet"),
        ({}, (1,), "score", "No episode has ended yet"),
        ({"episode_frames": 0}, (1,), "score", "Episodes never end with these settings"),
        ({}, (1,), "hit_rate", "No ball has reached the agent yet"),
        ({}, (1,), "loss", "No update has been made yet"),
        ({}, (1,), "entropy", "entropy was not logged"),
    ],
)
def test_empty_panel_gives_reason(write_run, settings, step, metric, reason):
    (ax,) = plot_row(write_run(DQNConfig(**settings), step=step), metric=metric).axes
    assert [text.get_text() for text in ax.texts] == [reason]


@pytest.mark.parametrize(
    ("settings", "variant"),
    [
        ({"hit_reward": "none"}, "no hit reward"),
        ({"background": "white", "headers": True}, "white headers"),
        ({"background": "black", "headers": True}, "black headers"),
        ({"background": "white"}, "white"),
        ({"crop_bot": False}, "black"),
        ({"hit_reward": "once"}, "black bot cropped"),
    ],
)
def test_paper_variants(settings, variant):
    (curve,) = DQNConfig(preset="paper", **settings).env_spec.get_published_curves()
    assert curve.label == f"Ganguly (2020), traced: {variant}"
    assert len(curve.x) == len(curve.y) > 1


def test_paper_rewards_per_10000_frames():
    (curve,) = DQNConfig(preset="paper", hit_reward="none").env_spec.get_published_curves()
    assert (curve.x[0], curve.y[0]) == (50_000, -52)  # traced as -26 per 5,000 frames


@pytest.fixture
def write_blog_run(write_run):
    def write(points_won, up_share=0.4, **settings):
        return write_run(
            PGConfig(preset="blog", **settings),
            step=(10_000, 20_000, 30_000, 40_000),
            points_won=points_won,
            points_lost=[200 - count for count in points_won],
            entropy=(1, 0.5, 0.2, 0.1),
            up_share=[up_share] * 4,
            down_share=[0.4] * 4,
        )

    return write


def test_blog_reference(write_blog_run, tmp_path, monkeypatch):
    (tmp_path / "blog_reference.csv").write_text(
        "seed,step,points_won,points_lost,entropy,up_share,down_share\n"
        "1,10000,20,180,0.3,0.5,0.5\n2,10000,0,200,0.2,1,0\n3,10000,2,198,0.1,0,1\n"
    )
    monkeypatch.setattr(reference_runs, "REFERENCE_DIRECTORY", tmp_path)
    run = write_blog_run((0, 12, 6, 24))
    row = plot_row(run)
    shares, entropies = row.axes
    np.testing.assert_allclose(shares.lines[0].get_ydata(), [0, 12 / 400, 18 / 600, 42 / 600])
    assert [line.get_ydata()[0] for line in shares.lines[1:]] == [0.1, 0, 0.01, 0.027]
    assert [line.get_ydata()[0] for line in entropies.lines] == [1, 0.3, 0.2, 0.1]
    assert shares.get_ylim() == (0, 0.25)
    assert get_legend(row) == [
        "PG blog (seed 0)",
        "keras-pong's own runs: learning, 1 of 3 seeds",
        "keras-pong's own runs: stuck, 2 of 3 seeds",
        "Random play: 2.7% measured (the post says about 5%)",
    ]
    assert get_legend(plot_row(run, published=False)) == ["PG blog (seed 0)"]


@pytest.mark.parametrize(
    ("last_points_won", "up_share", "verdict"),
    [
        (24, 0.4, "This run works: in its last quarter it wins 12.0% of the points"),
        (4, 0.4, "This run has not learnt yet: in its last quarter it wins 2.0%"),
        (0, 0, "This run is stuck: in its last quarter it wins 0.0%"),
    ],
)
def test_blog_verdict(write_blog_run, last_points_won, up_share, verdict):
    row = plot_row(write_blog_run((0, 0, 0, last_points_won), up_share))
    assert row.get_suptitle().startswith(verdict)


def test_blog_verdict_of_several_or_short_runs(write_blog_run, write_run):
    short_run = write_run(PGConfig(preset="blog"))
    assert plot_row(short_run).get_suptitle().startswith("It is too early to say")
    title = plot_row(write_blog_run((0, 0, 0, 24), seed=1), short_run).get_suptitle()
    assert title.startswith("Of these 2 runs: 1 learning, 1 too short to assess")


def test_blog_reference_needs_same_protocol(write_blog_run):
    row = plot_row(write_blog_run((0, 0, 0, 24), sticky_actions=0))
    assert get_legend(row) == ["PG blog (seed 0)"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", figures.FORMATS)
def test_out_replaces_only_own_figures(write_run, suffix):
    run, path = write_run(make_atari_config(), step=()), Path(f"a{suffix}")
    plot(run, out=path)
    own_data = path.read_bytes()
    plot(run, out=path)
    document = b"%PDF-1.5\n" + bytes(2_000) + own_data  # which embeds one of our figures
    path.write_bytes(document)
    with pytest.raises(PongError, match="exists already"):
        plot(run, out=path)
    assert path.read_bytes() == document


def test_run_curve_is_own_figure(write_run):
    run = write_run(DQNConfig())
    paths = run / "curve.png", run / "photo.png", Path("curve.png")
    for path in paths:
        path.write_text("no metadata")
    assert [figures.is_own_figure(path) for path in paths] == [True, False, False]


@pytest.mark.slow
def test_default_out_keeps_foreign_file(write_run, capsys):
    run = str(write_run(DQNConfig(), loss=(1, 2)))
    Path("curves.png").write_text("mine")
    for _ in range(2):
        assert main(["plot", run, "--metric", "loss", "--label", "A", "--no-published"]) == 0
        assert capsys.readouterr().out == "Wrote curves-2.png\n"
    assert Path("curves.png").read_text() == "mine"
    assert main(["plot", run, "--metric", "loss", "--out", "curves.png", "--overwrite"]) == 0
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "a.txt"], "must end in .png or .pdf or .svg"),
        (["--out", "mine.png"], "exists already; choose another name, or give --overwrite"),
        (["--metric", "hitrate"], "did you mean 'hit_rate'?"),
        (["--label", "a", "b"], "--label needs one text for each run: 1, not 2"),
    ],
)
def test_invalid_arguments(write_run, capsys, arguments, message):
    run = write_run(DQNConfig())
    Path("mine.png").touch()
    assert message in get_cli_error(capsys, "plot", run, *arguments)


def test_no_runs():
    with pytest.raises(PongError, match="at least one run"):
        plot()


def test_published_arms_beside_a_run(write_run):
    run = write_run(DQNConfig(preset="paper-short"), step=(24_000, 48_000), hit_rate=(0.2, 0.9))
    row = plot_row(run, "paper-full", "paper-exploit:sees-bot", metric="hit_rate")
    assert get_legend(row) == [
        "DQN paper-short (seed 0)",
        "keras-pong's study paper-full",
        "keras-pong's study paper-exploit:sees-bot (seeds 11, 12, 13, 14, 15; bold: mean)",
    ]
    own, full, *_, mean = row.axes[0].lines
    assert [line.get_xdata()[-1] for line in (own, full, mean)] == [192_000, 1_500_000, 192_000]
    assert full.get_ydata()[-1] == pytest.approx(0.94, abs=0.005)


def test_published_arm_names(write_run):
    with pytest.raises(PongError, match="choose paper-target:black, paper-target:no-target"):
        plot("paper-target")
    with pytest.raises(PongError, match="did you mean 'paper-colours:white'"):
        plot("paper-colours:whte")
    write_run(DQNConfig()).rename("paper-full")  # a run directory takes precedence
    assert get_legend(plot_row("paper-full", published=False)) == ["DQN fast (seed 0)"]
