"""`keras-pong record`."""

import itertools
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from helpers import get_cli_error
from PIL import Image, ImageSequence

from keras_pong import DQNConfig, PGConfig, api, user_code
from keras_pong.cli import main
from keras_pong.core.seeds import Purpose, derive_seed
from keras_pong.envs.vector_env import Snapshot
from keras_pong.inference.agent import Agent
from keras_pong.inference.rollout import RolloutStep, run_rollout
from keras_pong.learners.registry import get_learner_spec
from keras_pong.recording import panels, recorder
from keras_pong.recording.recorder import SCORE_BAR_HEIGHT, RecordSettings, VideoFrame
from keras_pong.storage import config_file, model_file
from keras_pong.training.model_builder import build_model

CUSTOM_ENV_SOURCE = """
import gymnasium
import numpy as np

class OddEnv(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space = gymnasium.spaces.Discrete(500)
    action_space = gymnasium.spaces.Discrete(40)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 499, {}

    def step(self, action):
        return 0, 1.0, True, False, {}

    def render(self):
        return np.zeros((31, 401, 3), np.uint8)

gymnasium.register("RecorderOdd-v0", OddEnv)
"""


@pytest.fixture(autouse=True)
def isolate_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # the command sets SDL's variables


def make_random_agent(config):
    """Its kernels are random, so that its actions depend on its observations."""
    model = build_model(config, get_learner_spec(config).load_class())
    rng = np.random.default_rng(0)
    model.set_weights(
        [rng.normal(0, 0.3, w.shape) if w.ndim > 1 else w for w in model.get_weights()]
    )
    return Agent(config, model)


def write_run(agent):
    Path("run").mkdir()
    text = config_file.format_config(agent.config, config_file.RunMetadata())
    Path("run/config.json").write_text(text)
    model_file.write_model(Path("run/model.keras"), agent.model, step=7)


def collect_frames(agent, count):
    env_seed = derive_seed(0, Purpose.EVALUATION)
    rollout = run_rollout(agent, agent.config, 1, env_seed, np.random.default_rng(0), render=True)
    return list(itertools.islice(recorder.iterate_frames(rollout, agent.env_spec), count))


def read_gif(path):
    """The images, and the duration of each in milliseconds."""
    with Image.open(path) as gif:
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(gif)]
    return [np.array(frame) for frame in frames], [frame.info["duration"] for frame in frames]


def read_mp4(path):
    """The size, the frame rate and the frame count."""
    frames = imageio_ffmpeg.read_frames(str(path))
    metadata = next(frames)
    return metadata["size"], metadata["fps"], sum(1 for _ in frames)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["sim", "atari"])
def test_screens_give_recorded_actions(env):
    agent = make_random_agent(DQNConfig(env=env))
    frames = collect_frames(agent, 120)
    expected = [agent.env_spec.env_actions[frame.step.actions[0]] for frame in frames]
    assert [agent.act(frame.screen) for frame in frames] == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize(
    ("env", "template"),
    [
        ("sim", "Agent {won} : {lost} Opponent"),
        ("atari", "Opponent {lost} : {won} Agent"),
        ("CartPole-v1", "Episode {episode}, return {total}"),
    ],
)
def test_score_text(env, template):
    def make_step(scores, episode_end):
        snapshots = [Snapshot(None, None, [score]) for score in scores]
        return RolloutStep(
            None, None, SimpleNamespace(snapshots=snapshots, episode_end=[episode_end])
        )

    rollout = [make_step([1, -1], False), make_step([-1, 1], True), make_step([0], False)]
    frames = recorder.iterate_frames(rollout, DQNConfig(env=env).env_spec)
    assert [frame.score_text for frame in frames] == [
        template.format(episode=episode, won=won, lost=lost, total=won - lost)
        for episode, won, lost in [(1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 1, 2), (2, 0, 0)]
    ]


def test_scale_keeps_pixels_sharp():
    screen = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype=np.uint8)
    first, second = (
        recorder.render_frame(VideoFrame(screen, text, None), None, scale=3) for text in "12"
    )
    assert np.array_equal(first[3 * SCORE_BAR_HEIGHT :], screen.repeat(6, axis=0).repeat(6, axis=1))
    assert not np.array_equal(first[: 3 * SCORE_BAR_HEIGHT], second[: 3 * SCORE_BAR_HEIGHT])


def test_select_actions_includes_sampled_action():
    values = np.array([0.1, 0.4, 0.2, 0.3])
    assert panels.select_actions(values, action=0, count=3) == [0, 1, 3]
    assert panels.select_actions(values, action=1, count=4) == [0, 1, 2, 3]


@pytest.mark.slow
def test_gif_in_real_time(capsys):
    agent = make_random_agent(DQNConfig(episode_frames=0))
    write_run(agent)
    Path("run.gif").write_text("mine")
    assert main(["record", "run", "--seconds", "2", "--panels"]) == 0
    assert "model.keras from step 7; the run is unfinished" in capsys.readouterr().out
    assert Path("run.gif").read_text() == "mine"
    images, durations = read_gif("run-2.gif")
    assert sum(durations) == pytest.approx(2_000, abs=20)
    assert min(durations) >= 20  # browsers slow down anything faster
    assert Path("run-2.gif").stat().st_size < 200_000
    expected = collect_frames(agent, 101)[100].screen
    assert np.array_equal(images[50][SCORE_BAR_HEIGHT:, :400] > 128, expected > 128)
    assert not np.array_equal(images[0][:, 400:], images[50][:, 400:])


@pytest.mark.slow
def test_atari_mp4():
    agent, settings = make_random_agent(PGConfig(preset="blog")), RecordSettings(seconds=1)
    recorder.record_video(agent, agent.config, settings, Path("a.mp4"))
    assert read_mp4("a.mp4") == ((320, 420 + SCORE_BAR_HEIGHT), 20, 20)


@pytest.mark.slow
def test_custom_env_with_odd_size_and_many_actions(capsys):
    Path("odd_env.py").write_text(CUSTOM_ENV_SOURCE)
    name = user_code.import_env("odd_env.py:RecorderOdd-v0")
    write_run(make_random_agent(PGConfig(env=name)))
    del gymnasium.registry[name]
    flags = ["--seconds", "1", "--panels", "--out", "a.mp4"]
    assert f"give --env FILE.py:{name}" in get_cli_error(capsys, "record", "run", *flags)
    assert main(["record", "run", "--env", f"odd_env.py:{name}", *flags]) == 0
    del gymnasium.registry[name]
    assert read_mp4("a.mp4") == ((402 + panels.WIDTH, 558), 5, 5)


@pytest.mark.slow
def test_agent_trained_by_episodes():
    write_run(make_random_agent(PGConfig(env="sim", train_unit="episodes")))
    assert main(["record", "run", "--seconds", "0.2"]) == 0
    assert len(read_gif("run.gif")[0]) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "a.avi"], "must end in .gif or .mp4"),
        (["--out", "missing/a.gif"], "the directory missing does not exist"),
        (["--out", "mine.gif"], "give --overwrite"),
        (["--seconds", "0"], "--seconds cannot be"),
        (["--scale", "1.5"], "--scale cannot be"),
        (["--out", "mine.gif", "--overwrite"], "needs the record extra"),
    ],
)
def test_invalid_arguments(monkeypatch, capsys, arguments, message):
    monkeypatch.delattr(api, "load_agent")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    Path("mine.gif").touch()
    assert message in get_cli_error(capsys, "record", "dqn-sim", *arguments)
