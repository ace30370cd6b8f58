"""A video of an agent, at the environment's own speed."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from keras_pong.config.fields import Count, PositiveCount
from keras_pong.config.settings import Settings
from keras_pong.core.seeds import Purpose, derive_seed, make_rng
from keras_pong.envs.pong import PongSpec
from keras_pong.envs.spec import EnvSpec
from keras_pong.inference.agent import Agent
from keras_pong.inference.rollout import RolloutStep, run_rollout
from keras_pong.learners.run_config import RunConfig
from keras_pong.recording import panels, video
from keras_pong.recording.canvas import Canvas

MIN_SCREEN_SIZE = 400  # pixels; a smaller screen's longer side is magnified to at least this
MIN_WIDTH, SCORE_BAR_HEIGHT = 320, 32


class RecordSettings(Settings):
    seconds: Annotated[float, Field(gt=0, le=3600)] = 10.0
    """The video's duration."""
    panels: bool = False
    """Also show the network's input, and its Q-values or action probabilities."""
    scale: Annotated[PositiveCount, Field(le=8)] = 1
    """Magnify the video this many times, with sharp pixels. 2 or 3 fills a slide."""
    seed: Count = 0
    """Selects the episodes."""


class VideoFrame(NamedTuple):
    screen: np.ndarray
    score_text: str
    step: RolloutStep


def record_video(agent: Agent, config: RunConfig, settings: RecordSettings, path: Path) -> None:
    """Record `agent` in the environment of `config`, with seeds that training never uses."""
    env_spec = config.env_spec
    rate = env_spec.snapshots_per_second
    stride = math.ceil(rate / video.MAX_GIF_RATE) if path.suffix.lower() == ".gif" else 1
    env_seed = derive_seed(settings.seed, Purpose.EVALUATION)
    rng, count = make_rng(settings.seed, Purpose.AGENT), max(round(settings.seconds * rate), 1)
    panel = panels.Panel(agent) if settings.panels else None
    with closing(run_rollout(agent, config, 1, env_seed, rng, render=True)) as rollout:
        frames = itertools.islice(iterate_frames(rollout, env_spec), 0, count, stride)
        images = (render_frame(frame, panel, settings.scale) for frame in frames)
        video.write_video(path, images, rate / stride)


def iterate_frames(rollout: Iterable[RolloutStep], env_spec: EnvSpec) -> Iterator[VideoFrame]:
    """Each snapshot of environment 0, with the score of its episode so far."""
    episode_number, gains, losses = 1, 0.0, 0.0
    for step in rollout:
        for snapshot in step.result.snapshots:
            text = _format_score(env_spec, episode_number, gains, losses)
            yield VideoFrame(snapshot.screen, text, step)
            change = float(snapshot.scores[0])
            gains, losses = gains + max(change, 0), losses + max(-change, 0)
        if step.result.episode_end[0]:
            episode_number, gains, losses = episode_number + 1, 0.0, 0.0


def render_frame(frame: VideoFrame, panel: panels.Panel | None, scale: int) -> np.ndarray:
    """The score above the screen, and `panel` to the right. Both dimensions are even, for H.264."""
    zoom = math.ceil(MIN_SCREEN_SIZE / max(frame.screen.shape[:2]))
    screen_height, screen_width = (size * zoom for size in frame.screen.shape[:2])
    width = max(screen_width + screen_width % 2, MIN_WIDTH)
    height = max(SCORE_BAR_HEIGHT + screen_height, panel.height if panel else 0)
    canvas = Canvas(width + (panels.WIDTH if panel else 0), height + height % 2, scale)
    canvas.draw_text(frame.score_text, width / 2, 23, size=0.65, alignment=0.5)
    left = (width - screen_width) // 2
    canvas.draw_image(frame.screen[..., :3], left, SCORE_BAR_HEIGHT, screen_width, screen_height)
    if panel:
        panel.draw(canvas, width, frame.step)
    return canvas.pixels


def _format_score(env_spec: EnvSpec, episode_number: int, gains: float, losses: float) -> str:
    """`gains` and `losses` are the sums of the episode's positive and negative score changes."""
    if not isinstance(env_spec, PongSpec):
        return f"Episode {episode_number}, return {round(gains - losses, 2):z,.10g}"
    if env_spec.court.inward_sign > 0:  # the agent is on the left
        return f"Agent {gains:.0f} : {losses:.0f} Opponent"
    return f"Opponent {losses:.0f} : {gains:.0f} Agent"
