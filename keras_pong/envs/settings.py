"""The settings of the environments."""

from typing import Annotated, Literal

from pydantic import Field

from keras_pong.config.fields import Count, Fraction, PositiveCount
from keras_pong.config.settings import Settings


class SimulatorSettings(Settings):
    """The simulator. Also the keyword arguments of `gymnasium.make("KerasPong/Pong-v0")`."""

    hit_reward: Literal["none", "once", "every-frame"] = "every-frame"
    """The +1 reward for returning the ball: never, once per hit, or on each frame of contact."""
    background: Literal["black", "white"] = "black"
    """The court's colour. The paper calls white "original" and black "flipped"."""
    headers: bool = False
    """Draw the score, step and action on the court, as part of the observation."""
    crop_bot: bool = False
    """Remove the sixth of the court that holds the opponent from the observation."""
    obstacles: Annotated[Count, Field(le=100)] = 0
    """Blocks drawn at random positions in each episode. The ball passes through them."""
    direction_noise: Annotated[float, Field(ge=0, le=100)] = 0.0
    """x: when the opponent hits the ball, its x direction becomes -1 + U(-x, x)."""
    speed_noise: Annotated[float, Field(ge=0, le=100)] = 0.0
    """x: when the opponent hits the ball, U(-x, x) pixels per frame add to its x speed."""
    opponent: Literal["perfect", "fallible", "mixed", "external"] = "perfect"
    """The right paddle: the paper's bot, a late script, both in alternate games, or your code."""
    match: bool = False
    """Serve again after each point, and terminate the episode when one side has 21."""
    episode_frames: Count = 0
    """The time limit: truncate an episode after this many frames. 0 means none."""


class AtariSettings(Settings):
    """Atari."""

    random_frame_skip: bool = False
    """Repeat each action for 2 to 4 frames at random, as Pong-v0 does."""
    six_actions: bool = False
    """Pong only: add the three actions that press FIRE, which doubles the ball's speed at a hit."""
    fire_on_reset: bool = False
    """Press FIRE on the first step of each life, in games that have that action."""
    terminal_on_life_loss: bool = False
    """End each return when a life is lost (Mnih et al., 2015). The episode continues."""


class EnvSettings(SimulatorSettings, AtariSettings):
    """The environment."""

    env: Annotated[str, Field(min_length=1, max_length=200)] = "sim"
    """sim (the paper's simulator), atari (Atari Pong), or a Gymnasium id with discrete actions."""
    observation_type: Literal["image", "vector"] = "image"
    """The type of the environment's observations. It is detected from --env."""
    games: Annotated[PositiveCount, Field(le=1024)] = 1
    """The number of parallel environments."""
    frame_skip: Annotated[PositiveCount, Field(le=16)] = 1
    """Action repeat: the frames for which each action is held."""
    sticky_actions: Annotated[Fraction, Field(lt=1)] = 0.0
    """The probability, on each frame, of repeating the previous action (Machado et al., 2018)."""
    clip_rewards: bool = False
    """Train on the sign of each reward (Mnih et al., 2015). Scores stay unclipped."""


# The settings that may differ between an agent's training and its evaluation.
EVALUATION_SETTINGS = (
    *("sticky_actions", "opponent", "direction_noise", "speed_noise", "obstacles", "headers"),
    *("background", "hit_reward", "match", "episode_frames"),
)
