"""A match between a person, on the right, and an agent. It knows nothing of windows or keys."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from keras_pong.config.fields import Count, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.envs.pong import DOWN, STAY, UP
from keras_pong.envs.simulator.gymnasium_env import PongEnv
from keras_pong.envs.simulator.rules import MAX_BALL_SPEED, MAX_PADDLE_Y, SPEED
from keras_pong.inference.agent import Agent

# By level: the probability, at each serve and each hit by the agent, that its paddle is sent to a
# random height. Stopping the paddle would not be enough, because the ball comes back nearby.
DISTRACTION_PROBABILITIES = {"easy": 0.8, "medium": 0.4, "hard": 0.15, "expert": 0.0}
LEVELS = tuple(DISTRACTION_PROBABILITIES)
DISTRACTION_END_X = 40  # the agent regains control when the approaching ball passes this line
HITS_BEFORE_SPEED_UP = 5  # by the agent, in one rally
SPEED_INCREMENT = 0.5  # pixels per frame


class PlaySettings(Settings):
    level: Literal["easy", "medium", "hard", "expert"] = "expert"
    """Expert is the agent as it was trained. At the other levels it is sometimes distracted."""
    fps: Annotated[PositiveCount, Field(ge=10, le=240)] = 60
    """Frames per second. Fewer slow the whole game down, which helps only you."""
    speed_up: bool = True
    """Make the ball faster in a long rally. Without this, a rally can last for ever."""
    player: Annotated[str, Field(min_length=1, max_length=24)] = "Player"
    """Your name, for the scoreboard and the log."""
    seed: Count | None = None
    """Selects the serves. None: different ones each time."""


class Match:
    """First to 21, on a plain court in the colours that the agent was trained with."""

    def __init__(self, agent: Agent, settings: PlaySettings, rng: np.random.Generator) -> None:
        self.agent, self.settings = agent, settings
        # Headers stay off, so the agent's observations never contain the score.
        self.env = PongEnv(
            "rgb_array",
            opponent="external",
            match=True,
            background=agent.config.background,
            crop_bot=agent.config.crop_bot,
        )
        self.observation, _ = self.env.reset(seed=int(rng.integers(2**32)))
        self.rng = rng.spawn(1)[0]  # so that distractions do not change the serves
        self.state = self.env.simulator.state
        self.agent_score = self.player_score = self.frame_count = 0
        self.is_over = False
        self.distraction_y: float | None = None  # where a distracted agent's paddle is sent
        self._start_rally()

    def step(self, player_action: int) -> bool:
        """Play one frame. True if it ended a point."""
        action = self.agent.act(self.observation)  # also while distracted, to fill its frame stack
        if self.state.direction_x[0] < 0 and self.state.ball_x[0] < DISTRACTION_END_X:
            self.distraction_y = None
        if self.distraction_y is not None:
            offset = self.distraction_y - self.state.agent_y[0]
            action = STAY if abs(offset) < SPEED else DOWN if offset > 0 else UP
        self.env.set_opponent_action(player_action)
        self.observation, _, self.is_over, _, info = self.env.step(action)
        self.agent_score, self.player_score = info["score"]
        self.frame_count += 1
        if info["point"]:
            self._start_rally()
        elif info["hit"]:
            self._handle_hit()
        return bool(info["point"])

    def _start_rally(self) -> None:
        self.agent.reset()  # frames from before the serve would show a ball that jumped
        self.hit_count = 0
        self._sample_distraction()

    def _handle_hit(self) -> None:
        self.hit_count += 1
        if self.settings.speed_up and self.hit_count > HITS_BEFORE_SPEED_UP:
            self.state.speed_x[0] = min(self.state.speed_x[0] + SPEED_INCREMENT, MAX_BALL_SPEED)
        self._sample_distraction()

    def _sample_distraction(self) -> None:
        is_distracted = self.rng.random() < DISTRACTION_PROBABILITIES[self.settings.level]
        self.distraction_y = self.rng.uniform(0, MAX_PADDLE_Y) if is_distracted else None
