"""The window of `keras-pong play`: keyboard input and drawing, at a fixed frame rate."""

import os
import sys
import time
from collections.abc import Callable

import numpy as np
import pygame

from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.simulator.rules import BALL_SIZE, COURT_SIZE, MAX_BALL_POSITION
from keras_pong.errors import PongError
from keras_pong.inference.agent import Agent
from keras_pong.play.match import LEVELS, Match, PlaySettings
from keras_pong.recording.canvas import BACKGROUND, FOREGROUND, HIGHLIGHT

WIDTH, TOP_BAR_HEIGHT, BOTTOM_BAR_HEIGHT = 600, 52, 30  # pixels
HEIGHT = TOP_BAR_HEIGHT + WIDTH + BOTTOM_BAR_HEIGHT  # the court is square
SERVE_SECONDS = 1.0
MOVE_KEYS = {pygame.K_UP: UP, pygame.K_w: UP, pygame.K_DOWN: DOWN, pygame.K_s: DOWN}
LEVEL_KEYS = dict(zip((pygame.K_1, pygame.K_2, pygame.K_3, pygame.K_4), LEVELS, strict=True))
HELP_TEXT = "Up/Down or W/S: move     Space: pause     R: rematch     1-4: level     Esc: quit"


def check_display() -> None:
    if not _has_display():
        raise PongError("there is no display to play on; to watch an agent, use keras-pong record")


def _has_display() -> bool:
    requested_driver = os.environ.get("SDL_VIDEODRIVER")
    has_server = "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if sys.platform == "linux" and not (requested_driver or has_server):
        return False  # SDL would print errors of its own while probing drivers
    try:
        pygame.display.init()
    except pygame.error:
        return False
    # SDL falls back on an offscreen driver, which never receives a key.
    driver = pygame.display.get_driver()
    return driver == requested_driver or driver not in ("dummy", "offscreen", "evdev")


class Window:
    """One match after another. `on_result` receives each in which a point was played."""

    def __init__(
        self, agent: Agent, settings: PlaySettings, on_result: Callable[[Match], None]
    ) -> None:
        self.agent, self.settings, self.on_result = agent, settings, on_result
        self.rng = np.random.default_rng(settings.seed)
        self.held_keys: list[int] = []  # movement keys, in the order of pressing
        self.serve_delay_frames = self.frames_until_serve = round(SERVE_SECONDS * settings.fps)
        self.is_open = True
        self._start_match()
        agent.act(self.match.observation)  # the first call compiles, and would delay the serve
        agent.reset()
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("keras-pong")
        self.surface = pygame.display.set_mode((WIDTH, HEIGHT))
        self.fonts = {size: pygame.font.Font(None, size) for size in (20, 26, 48)}

    def run(self) -> None:
        deadline = time.perf_counter()
        try:
            while self.is_open:
                self.update()
                # A late frame resets the deadline, so that no burst of frames follows it.
                deadline = max(deadline + 1 / self.settings.fps, time.perf_counter())
                time.sleep(max(deadline - time.perf_counter(), 0))
        finally:
            pygame.quit()
            self._abandon_match()

    def update(self) -> None:
        """Read the keys, play a frame, and draw it."""
        for event in pygame.event.get():
            self._handle_event(event)
        if self.is_open and not (self.is_paused or self.match.is_over):
            self._advance_match()
        self._draw_window()

    def _advance_match(self) -> None:
        if self.frames_until_serve:
            self.frames_until_serve -= 1
        elif self.match.step(MOVE_KEYS[self.held_keys[-1]] if self.held_keys else STAY):
            self.frames_until_serve = self.serve_delay_frames
            if self.match.is_over:
                self.on_result(self.match)

    def _handle_event(self, event: pygame.event.Event) -> None:
        if event.type == pygame.QUIT:
            self.is_open = False
        elif event.type == pygame.WINDOWFOCUSLOST:
            self.is_paused, self.held_keys = True, []
        elif event.type == pygame.KEYUP:
            self.held_keys = [key for key in self.held_keys if key != event.key]
        elif event.type == pygame.KEYDOWN:
            self._handle_key_press(event.key)

    def _handle_key_press(self, key: int) -> None:
        if key in MOVE_KEYS:
            self.held_keys.append(key)
        elif key in (pygame.K_SPACE, pygame.K_p):
            self.is_paused = not self.is_paused
        elif key in (pygame.K_ESCAPE, pygame.K_q):
            self.is_open = False
        elif key == pygame.K_r or key in LEVEL_KEYS:
            self._abandon_match()
            level = LEVEL_KEYS.get(key, self.settings.level)
            self.settings = self.settings.model_copy(update={"level": level})
            self._start_match()

    def _start_match(self) -> None:
        self.match = Match(self.agent, self.settings, self.rng)
        self.is_paused, self.frames_until_serve = True, self.serve_delay_frames

    def _abandon_match(self) -> None:
        if not self.match.is_over and self.match.agent_score + self.match.player_score:
            self.on_result(self.match)

    def _draw_window(self) -> None:
        match = self.match
        self.surface.fill(BACKGROUND)
        screen = pygame.image.frombuffer(match.env.render().tobytes(), (COURT_SIZE,) * 2, "RGB")
        self.surface.blit(pygame.transform.scale(screen, (WIDTH, WIDTH)), (0, TOP_BAR_HEIGHT))
        x, y = WIDTH // 2, TOP_BAR_HEIGHT // 2
        self._draw_text(f"Agent ({self.settings.level})", 26, midleft=(12, y))
        self._draw_text(f"{match.agent_score} : {match.player_score}", 48, center=(x, y))
        self._draw_text(self.settings.player, 26, midright=(WIDTH - 12, y))
        self._draw_text(HELP_TEXT, 20, center=(x, HEIGHT - BOTTOM_BAR_HEIGHT // 2))
        if match.is_over:
            is_win = match.player_score > match.agent_score
            self._draw_banner("You win!" if is_win else "The agent wins", "Press R for a rematch")
        elif self.is_paused and not match.frame_count:
            self._draw_banner("First to 21", "You are on the right. Press Space to start")
        elif self.is_paused:
            self._draw_banner("Paused", "Press Space to continue")
        elif self.frames_until_serve:
            self._draw_serve()
        pygame.display.flip()

    def _draw_serve(self) -> None:
        """Dots along the serve's path. A paddle that starts the wrong way cannot catch the ball."""
        state, scale = self.match.state, WIDTH / COURT_SIZE
        for distance in (20, 35, 50, 65):
            x = state.ball_x[0] + state.direction_x[0] * distance
            y = abs(state.ball_y[0] + state.direction_y[0] * distance)
            y = min(y, 2 * MAX_BALL_POSITION - y)  # bounced off either wall
            centre = (x + BALL_SIZE / 2) * scale, TOP_BAR_HEIGHT + (y + BALL_SIZE / 2) * scale
            pygame.draw.circle(self.surface, HIGHLIGHT, centre, 3)

    def _draw_banner(self, title: str, subtitle: str) -> None:
        x, y = WIDTH // 2, TOP_BAR_HEIGHT + WIDTH // 2
        pygame.draw.rect(self.surface, BACKGROUND, (x - 210, y - 55, 420, 110), border_radius=8)
        self._draw_text(title, 48, center=(x, y - 16))
        self._draw_text(subtitle, 26, center=(x, y + 26))

    def _draw_text(self, text: str, size: int, **anchor: tuple[int, int]) -> None:
        image = self.fonts[size].render(text, True, FOREGROUND)
        self.surface.blit(image, image.get_rect(**anchor))
