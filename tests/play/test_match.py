"""`keras-pong play`: the match, and the window on SDL's dummy driver."""

import numpy as np
import pygame
import pytest
from helpers import get_cli_error

from keras_pong import DQNConfig, api
from keras_pong.cli import main
from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.play.match import HITS_BEFORE_SPEED_UP, Match, PlaySettings
from keras_pong.play.match_log import MatchLog, MatchRecord
from keras_pong.play.window import TOP_BAR_HEIGHT, Window
from keras_pong.storage import config_file
from keras_pong.storage.run_directory import ModelStatus


def track_ball(paddle_y, ball_y):
    offset = ball_y - (paddle_y + 25)
    return DOWN if offset > 0 else UP if offset < 0 else STAY


class FakeAgent:
    """Tracks the ball in its observations."""

    status = ModelStatus("model.keras", 7, "unfinished")

    def __init__(self, **settings):
        self.config = DQNConfig(**{"crop_bot": False, "background": "black"} | settings)
        self.call_count = 0

    def reset(self):
        """It has no frame stack."""

    def act(self, observation):
        self.call_count, self.observation = self.call_count + 1, observation
        paddle, ball = observation[:, 10, 0], observation[:, 20:380:5, 0].max(axis=1)
        return track_ball(paddle.argmax(), ball.argmax()) if ball.any() else STAY


def make_match(agent=None, **settings):
    return Match(agent or FakeAgent(), PlaySettings(**settings), np.random.default_rng(0))


def play_scripted_frame(match):
    return match.step(track_ball(match.state.opponent_y[0], match.state.ball_y[0]))


def write_run(path, **settings):
    path.mkdir()
    text = config_file.format_config(DQNConfig(**settings), config_file.RunMetadata())
    (path / "config.json").write_text(text)
    return str(path)


def post_key(key, event_type=pygame.KEYDOWN):
    pygame.event.post(pygame.event.Event(event_type, key=key))


@pytest.fixture
def results():
    return []


@pytest.fixture
def window(monkeypatch, results):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    window = Window(FakeAgent(), PlaySettings(fps=10, seed=0), results.append)
    pygame.event.clear()
    yield window
    pygame.quit()


def update_window(window, frame_count=1):
    for _ in range(frame_count):
        window.update()


def test_observation_has_no_score():
    observations = []
    for score in 0, 17:
        match = make_match(FakeAgent(headers=True))
        match.state.agent_score[0] = score
        match.step(STAY)
        match.step(STAY)
        observations.append(match.agent.observation)
    assert np.array_equal(*observations)
    assert np.count_nonzero(observations[0][..., 0]) == 2 * 10 * 60 + 10 * 10


@pytest.mark.slow
def test_only_distracted_agent_loses_points():
    scores = {}
    for level in "expert", "easy":
        match = make_match(level=level, speed_up=False)
        for _ in range(1_500):
            play_scripted_frame(match)
        scores[level] = match.player_score
    assert scores["expert"] == 0
    assert scores["easy"] >= 3


@pytest.mark.slow
@pytest.mark.parametrize(("speed_up", "expected"), [(True, 6), (False, 5)])
def test_speed_up(speed_up, expected):
    match = make_match(speed_up=speed_up)
    while match.hit_count < HITS_BEFORE_SPEED_UP + 2:
        assert not play_scripted_frame(match)
    assert match.state.speed_x[0] == expected


def test_start_waits_for_space_and_serve_delay(window):
    assert window.agent.call_count == 1  # which compiles a real agent's model
    update_window(window, 12)
    post_key(pygame.K_SPACE)
    update_window(window, 10)
    assert window.match.frame_count == 0
    update_window(window, 2)
    assert window.match.frame_count == 2


def test_latest_held_key_moves_paddle(window):
    window.is_paused, window.frames_until_serve = False, 0
    positions = []
    for key, event_type in [
        (pygame.K_UP, pygame.KEYDOWN),
        (pygame.K_s, pygame.KEYDOWN),
        (pygame.K_s, pygame.KEYUP),
        (pygame.K_UP, pygame.KEYUP),
    ]:
        post_key(key, event_type)
        update_window(window, 2)
        positions.append(window.match.state.opponent_y[0])
    assert positions == [160, 170, 160, 160]


def test_pause_on_key_or_focus_loss(window):
    window.is_paused, window.frames_until_serve = False, 0
    for event in (
        pygame.event.Event(pygame.KEYDOWN, key=pygame.K_p),
        pygame.event.Event(pygame.WINDOWFOCUSLOST),
    ):
        frame_count = window.match.frame_count
        pygame.event.post(event)
        update_window(window, 3)
        post_key(pygame.K_SPACE)
        update_window(window)
        assert window.match.frame_count == frame_count + 1


def test_match_end_and_rematch(window, results):
    def read_top_bar():
        return pygame.surfarray.array3d(window.surface)[:, :TOP_BAR_HEIGHT]

    update_window(window)
    initial_top_bar, state = read_top_bar(), window.match.state
    window.is_paused, window.frames_until_serve = False, 0
    state.agent_score[0], state.ball_x[0], state.ball_y[0], state.direction_x[0] = 20, 385, 9, 1
    update_window(window, 15)
    assert (window.match.is_over, window.match.frame_count) == (True, 1)
    assert not np.array_equal(initial_top_bar, read_top_bar())
    post_key(pygame.K_1)
    update_window(window)
    assert [(match.agent_score, match.settings.level) for match in results] == [(21, "expert")]
    assert (window.match.agent_score, window.match.settings.level) == (0, "easy")


# An ASCII locale passes the UTF-8 bytes of an argument as surrogates.
@pytest.mark.parametrize("argument", ["Zoë", "Zo\udcc3\udcab"], ids=["utf-8", "ascii"])
def test_command_logs_unfinished_match(tmp_path, monkeypatch, capsys, argument):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(api, "load_agent", lambda *_: FakeAgent())
    update = Window.update

    def update_and_quit(window):
        window.match.agent_score = 2
        post_key(pygame.K_ESCAPE)
        update(window)

    monkeypatch.setattr(Window, "update", update_and_quit)
    path = tmp_path / "log.csv"
    assert (
        main(["play", write_run(tmp_path / "run"), "--log", str(path), "--player", argument]) == 0
    )
    assert MatchLog(path).read_records() == [MatchRecord("Zoë", "run", "expert", 0, 2)]
    lines = capsys.readouterr().out.splitlines()
    assert lines == [f"Model: {FakeAgent.status}", "Zoë 0, agent 2 (expert, given up)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["atari"], "trained on Atari Pong, and play is Pong in the simulator"),
        (["CartPole-v1"], "trained on CartPole-v1, and play is Pong in the simulator"),
        (["sim"], "there is no display"),
        (["sim", "--level", "tough"], "--level cannot be"),
        (["sim", "--player", "a\nb"], "--player cannot be"),
        (["--tally"], "--tally needs --log"),
        (["--tally", "--log", "none.csv"], "none.csv is missing"),
    ],
)
def test_invalid_arguments(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(api, "load_agent")
    # SDL's behaviour when it cannot connect to the display.
    monkeypatch.setenv("DISPLAY", "")
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    monkeypatch.setattr(pygame.display, "init", lambda: None)
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "offscreen")
    for env in "sim", "atari", "CartPole-v1":
        write_run(tmp_path / env, env=env)
    assert message in get_cli_error(capsys, "play", *arguments)
