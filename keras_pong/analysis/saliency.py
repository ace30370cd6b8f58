"""Pong only: occlusion saliency (Zeiler and Fergus, 2014), the effect of erasing part of the input.

It needs no gradients, so it applies to every network and to every encoding of motion.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from keras_pong.analysis.display import convert_to_image
from keras_pong.core.preprocessing import (
    AnyPreprocessor,
    FramePreprocessor,
    build_observations,
    convert_to_grayscale,
)
from keras_pong.envs.pong import BALL, OTHER_PADDLE, OWN_PADDLE, CourtGeometry
from keras_pong.envs.vector_env import Snapshot
from keras_pong.inference.agent import Agent
from keras_pong.plotting.figures import COLOURS

OBJECT_NAMES = ("own paddle", "other paddle", "ball")
EXAMPLE_COUNT = 4
BATCH_SIZE = 256


class OcclusionSample(NamedTuple):
    """The frames of one observation."""

    frames: np.ndarray  # (history_length, height, width)
    occluded_frames: np.ndarray  # (3, history_length, height, width): without each object in turn
    boxes: np.ndarray  # (3, 4), on the newest screen


def make_occlusion_sample(
    snapshots: Sequence[Snapshot], preprocessor: AnyPreprocessor
) -> OcclusionSample:
    """Objects are erased from environment 0's screens before resizing makes them share pixels."""
    frames = []
    for snapshot in snapshots:
        assert snapshot.boxes is not None
        boxes = snapshot.boxes[0]
        screens = np.stack([convert_to_grayscale(snapshot.screen)] * (1 + len(boxes)))
        background = np.median(screens[0, ::8, ::8])
        for screen, (top, left, bottom, right) in zip(screens[1:], boxes, strict=True):
            screen[top:bottom, left:right] = background
        frames.append(preprocessor.preprocess(screens))
    variants = np.stack(frames, axis=1)
    return OcclusionSample(variants[0], variants[1:], boxes)


def compute_occlusion_saliency(
    agent: Agent, samples: Sequence[OcclusionSample]
) -> tuple[np.ndarray, np.ndarray]:
    """The effect of erasing each of the three objects.

    Returns:
        Each object's share of the mean absolute change in the advantages, (3,), and the fraction
        of `samples` in which erasing it changes the greedy action, (3,).
    """
    original = _compute_advantages(agent, np.stack([sample.frames for sample in samples]))
    occluded_frames = np.stack([sample.occluded_frames for sample in samples], axis=1)
    occluded = np.stack([_compute_advantages(agent, frames) for frames in occluded_frames])
    effects = np.abs(occluded - original).mean(axis=(1, 2))
    change_rates = (occluded.argmax(axis=2) != original.argmax(axis=1)).mean(axis=1)
    return effects / (effects.sum() or 1), change_rates


def compute_saliency_map(agent: Agent, frames: np.ndarray) -> np.ndarray:
    """The effect of erasing each pixel from all of `frames` at once, (height, width)."""
    background = np.median(frames)
    saliency, original = np.zeros(frames.shape[1:]), _compute_advantages(agent, frames[None])
    foreground = np.argwhere((frames != background).any(axis=0))
    for start in range(0, len(foreground), BATCH_SIZE):
        rows, columns = foreground[start : start + BATCH_SIZE].T
        occluded = np.repeat(frames[None], len(rows), axis=0)
        occluded[np.arange(len(rows)), :, rows, columns] = background
        changes = _compute_advantages(agent, occluded) - original
        saliency[rows, columns] = np.abs(changes).mean(axis=1)
    return saliency


def _compute_advantages(agent: Agent, frames: np.ndarray) -> np.ndarray:
    """Q-values or logits minus their mean over actions, which has no effect on the policy."""
    preferences = agent.compute_preferences(build_observations(frames, agent.config.motion))
    return preferences - preferences.mean(axis=1, keepdims=True)


def draw_saliency(
    agent: Agent, samples: Sequence[OcclusionSample], court: CourtGeometry
) -> tuple[Figure, str]:
    """The figure, and its finding."""
    figure = Figure(figsize=(11, 8.2), layout="constrained")
    if not samples:
        return figure, "The ball never came towards the agent; raise --steps"
    grid = figure.add_gridspec(3, EXAMPLE_COUNT, height_ratios=(1, 1, 0.6))
    side, map_axes = "left" if court.inward_sign > 0 else "right", []
    for column, index in enumerate(np.linspace(0, len(samples) - 1, EXAMPLE_COUNT).astype(int)):
        input_ax, map_ax = figure.add_subplot(grid[0, column]), figure.add_subplot(grid[1, column])
        image = _draw_example(input_ax, map_ax, agent, samples[index], court)
        input_ax.set_title(f"Example {column + 1} (agent on the {side})", fontsize="medium")
        if column == 0:
            input_ax.set_ylabel("The network's input")
            map_ax.set_ylabel("Saliency; objects outlined")
        map_axes.append(map_ax)
    figure.colorbar(image, ax=map_axes, label="Effect of erasing a pixel (largest = 1)", pad=0.01)

    shares, change_rates = compute_occlusion_saliency(agent, samples)
    for cells, values, title in (
        (grid[2, :2], shares, "Share of the effect of erasing each object"),
        (grid[2, 2:], change_rates, "Best action changes when it is erased"),
    ):
        ax = figure.add_subplot(cells)
        ax.bar_label(ax.bar(OBJECT_NAMES, values, color=COLOURS[0]), fmt="{:.0%}", padding=2)
        ax.set_title(title, fontsize="medium")
        ax.set(ylim=(0, 1.15), yticks=(0, 0.5, 1))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if not shares.any():
        return figure, "Erasing the ball or a paddle has no effect on this agent"
    parts = [f"{OBJECT_NAMES[i]} {shares[i]:.0%}" for i in (BALL, OWN_PADDLE, OTHER_PADDLE)]
    note = " (it is cropped out)" * agent.config.crop_bot
    return figure, f"Saliency over {len(samples)} steps: {', '.join(parts)}{note}"


def _draw_example(
    input_ax: Axes, map_ax: Axes, agent: Agent, sample: OcclusionSample, court: CourtGeometry
) -> AxesImage:
    top, left, bottom, right = cast(FramePreprocessor, agent.preprocessor).visible_box
    extent, motion = (left, right, bottom, top), agent.config.motion
    pixels = convert_to_image(build_observations(sample.frames[None], motion)[0], motion)
    input_ax.imshow(pixels, "gray", vmin=0, vmax=255, extent=extent, interpolation="nearest")
    saliency = compute_saliency_map(agent, sample.frames)
    saliency /= saliency.max() or 1
    image = map_ax.imshow(saliency, "magma", vmin=0, vmax=1, extent=extent, interpolation="nearest")
    visible_boxes = sample.boxes[sample.boxes[:, 3] > sample.boxes[:, 1]]
    margins = np.array([-1, -1, 1, 1]) * court.width / 50  # so that outlines do not cover the map
    for top, left, bottom, right in visible_boxes + margins:
        size = right - left, bottom - top
        map_ax.add_patch(Rectangle((left, top), *size, fill=False, edgecolor=COLOURS[5]))
    for ax in input_ax, map_ax:
        ax.set(xlim=(0, court.width), ylim=extent[2:], xticks=[], yticks=[], facecolor="0.75")
        if agent.config.crop_bot:
            ax.text(
                0.92, 0.5, "cropped", rotation=90, transform=ax.transAxes, ha="center", va="center"
            )
    return image
