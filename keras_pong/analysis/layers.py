"""The filters of a network's first layer, and its dead ReLUs, in any environment."""

import math

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from keras_pong import backend
from keras_pong.inference.agent import Agent
from keras_pong.plotting.figures import COLOURS

MAX_FILTERS = 32
BATCH_SIZE = 256


def get_first_filters(agent: Agent) -> tuple[np.ndarray, str]:
    """The first layer's weights as (filters, panes, rows, columns), and a caption for the axes."""
    kernel = next(weight.numpy() for weight in agent.model.weights if weight.ndim >= 2)
    filters, network = np.moveaxis(kernel, -1, 0), agent.config.network
    _, frame_count, *frame_shape = agent.model.input_shape
    is_dense = filters.shape[1:] == (frame_count * math.prod(frame_shape),)
    if len(frame_shape) == 1 and is_dense:
        caption = "Across: the observation's components."
        caption += " Down: frames, oldest first." * (frame_count > 1)
        return filters.reshape(len(filters), 1, frame_count, -1), caption
    if network.endswith("rows") and filters.shape[-1] == frame_count * frame_shape[-1]:
        # A Dense layer reads one row of the image, and a Conv1D reads several.
        panes = filters.reshape(len(filters), -1, frame_count, frame_shape[-1])
        caption = "Across: the image's columns. Down: frames, oldest first."
        return panes, caption + " A pane for each row read." * (panes.shape[1] > 1)
    if is_dense and network == "mlp":  # which flattens channels first
        filters = np.moveaxis(filters.reshape(-1, frame_count, *frame_shape), 1, -1)
    elif is_dense:
        filters = filters.reshape(-1, *frame_shape, frame_count)
    if filters.ndim == 4 and filters.shape[-1] == frame_count:
        order = ", a pane for each frame, oldest first" * (frame_count > 1)
        return np.moveaxis(filters, -1, 1), f"Each filter is a patch of the image{order}."
    return filters.reshape(len(filters), 1, -1, filters.shape[-1]), "Each filter's raw weights."


def draw_filters(agent: Agent) -> tuple[Figure, str]:
    """The figure, and its finding."""
    filters, caption = get_first_filters(agent)
    shown = filters[:MAX_FILTERS]
    _, pane_count, height, width = shown.shape
    column_count = min(len(shown), 4 if pane_count * width > 1.5 * height else 8)
    row_count = math.ceil(len(shown) / column_count)
    tile_height = float(np.clip(9 / column_count * height / (pane_count * width), 0.6, 3))
    figure = Figure(figsize=(10, 1.6 + row_count * (tile_height + 0.3)), layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False).ravel()
    colormap = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.3")
    limit = float(np.abs(shown).max()) or 1
    is_patch = agent.config.observation_type == "image" and not agent.config.network.endswith(
        "rows"
    )
    for ax in axes:
        ax.set_axis_off()
    for number, (ax, weights) in enumerate(zip(axes, shown, strict=False), 1):
        padded = np.pad(weights, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
        tile = np.hstack(list(padded))[:, :-1]
        image = ax.imshow(tile, colormap, vmin=-limit, vmax=limit, interpolation="nearest")
        ax.set_aspect("equal" if is_patch else "auto")
        ax.set_title(f"Filter {number}", fontsize="small", y=1, pad=3)
    figure.colorbar(image, ax=axes, label="Weight", fraction=0.04, pad=0.02)
    figure.supxlabel(caption, fontsize="medium")
    prefix = f"{len(shown)} of the" if len(shown) < len(filters) else "The"
    return figure, f"{prefix} {len(filters)} filters of the first layer"


def find_dead_units(agent: Agent, observations: np.ndarray) -> dict[str, np.ndarray]:
    """For each ReLU layer, a mask of the units that are zero on all `observations`."""
    from keras_pong.core.dead_units import DeadUnitDetector  # loads Keras

    detector = DeadUnitDetector(agent.model)
    masks = [detector.find_dead_units(batch) for batch in _split_batches(observations)]
    return {name: np.all([each[name] for each in masks], axis=0) for name in detector.layer_names}


def compute_last_activations(agent: Agent, observations: np.ndarray) -> np.ndarray:
    """The output of the last ReLU layer, which the network must have, for each observation."""
    from keras_pong.core.dead_units import DeadUnitDetector  # loads Keras

    forward_pass = backend.compile_forward_pass(DeadUnitDetector(agent.model).activation_model)
    return np.concatenate([forward_pass(batch)[-1] for batch in _split_batches(observations)])


def draw_dead_units(agent: Agent, observations: np.ndarray) -> tuple[Figure, str]:
    """The figure, and its finding."""
    masks = find_dead_units(agent, observations)
    figure = Figure(figsize=(8, 1.8 + 0.5 * len(masks)), layout="constrained")
    if not masks:
        return figure, "This network has no ReLU layers to check"
    ax = figure.subplots()
    bars = ax.barh(list(masks), [mask.mean() for mask in masks.values()], color=COLOURS[0])
    counts = [f"{mask.mean():.0%} ({mask.sum()} of {mask.size})" for mask in masks.values()]
    ax.bar_label(bars, counts, padding=4)
    ax.invert_yaxis()
    ax.set(xlim=(0, 1.3), xticks=np.linspace(0, 1, 6), ylabel="Layer")
    ax.set_xlabel(f"Units that stayed at zero on all of {len(observations):,} observations")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    shares = ", ".join(f"{mask.mean():.0%}" for mask in masks.values())
    return figure, f"Dead ReLUs, from the first layer to the last: {shares}"


def _split_batches(observations: np.ndarray) -> list[np.ndarray]:
    return np.array_split(observations, math.ceil(len(observations) / BATCH_SIZE))
