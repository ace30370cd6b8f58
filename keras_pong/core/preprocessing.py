"""From raw observations to the network's input.

A *screen* is an environment's image. A *frame* is one preprocessed screen, as bytes, or one
flattened vector. An *observation* is the network's input: the last few frames, combined.

Functions that take `ops` run on NumPy arrays, or with `ops=keras.ops` on symbolic tensors, which
is how `keras_pong.inference.export` puts this same preprocessing inside a Keras model.
"""

import math
from contextlib import nullcontext
from typing import Any

import cv2
import gymnasium
import numpy as np

from keras_pong import system
from keras_pong.core.settings import FrameSettings
from keras_pong.envs.spec import EnvSpec
from keras_pong.errors import SettingError

type Array = Any  # a NumPy array, or a tensor of the module `ops`
_INTERPOLATIONS = {"bilinear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}


class FramePreprocessor:
    """Crops, resizes and quantizes screens of shape `screen_shape`.

    Only the left `visible_fraction` of the columns is kept.
    """

    dtype: type[np.generic] = np.uint8

    def __init__(
        self, settings: FrameSettings, screen_shape: tuple[int, int], visible_fraction: float = 1
    ) -> None:
        rows, columns = screen_shape
        self.settings = settings
        self.shape = settings.height, int(settings.width * visible_fraction + 1e-9)
        top, bottom = settings.crop_top, min(settings.crop_bottom, rows)
        if bottom <= top:
            template = "{field} must be less than the screen's {rows} rows"
            raise SettingError("crop_top", top, template, rows=rows)
        # The region of the screen that frames show: top, left, bottom, right.
        self.visible_box = top, 0, bottom, columns * self.shape[1] // settings.width
        self._crop = slice(top, bottom)
        # Resizing is linear and separable: frame = row_weights.T @ screen @ column_weights.
        row_weights = np.zeros((rows, settings.height), np.float32)
        row_weights[self._crop] = self._compute_weights(bottom - top, settings.height)
        column_weights = self._compute_weights(columns, settings.width)[:, : self.shape[1]].copy()
        column_weights[math.ceil(columns * visible_fraction) :] = 0
        column_weights /= column_weights.sum(axis=0)
        self._row_weights, self._column_weights = row_weights[self._crop].T, column_weights
        self._nearest = row_weights.argmax(axis=0), column_weights.argmax(axis=0)
        self._row_sums, self._column_sums = map(_compute_prefix_sums, (row_weights, column_weights))

    def preprocess(self, observations: Any) -> np.ndarray:
        """N screens, grayscale or RGB, to frames (N, height, width)."""
        uses_blas = self.settings.resize != "nearest"
        with system.limit_blas_threads() if uses_blas else nullcontext():
            # One screen at a time, so that its floats stay in the processor's cache.
            resized = [self.resize(convert_to_grayscale(screen)) for screen in observations]
        return self.quantize(np.array(resized))

    def preprocess_boxes(
        self, boxes: np.ndarray, gray_levels: np.ndarray, background: int
    ) -> np.ndarray:
        """`preprocess` for screens that are `background` plus `gray_levels[k]` inside box k.

        `boxes` is (N, K, 4): top, left, bottom, right. A resized box is the outer product of its
        resized row interval and its resized column interval.
        """
        top, left, bottom, right = boxes.transpose(2, 0, 1)
        heights = self._row_sums[bottom] - self._row_sums[top]
        widths = self._column_sums[right] - self._column_sums[left]
        frames = heights.swapaxes(1, 2) @ (widths * gray_levels[:, None].astype(np.float32))
        frames += background
        return self.quantize(frames)

    def resize(self, screens: Array, ops: Any = np) -> Array:
        """Grayscale (..., rows, columns) to float32 (..., height, width), cropped."""
        if self.settings.resize == "nearest":  # each weight is 0 or 1
            rows, columns = self._nearest
            selected = ops.take(ops.take(screens, rows, axis=-2), columns, axis=-1)
            return _cast(selected, "float32", ops)
        cropped = _cast(screens[..., self._crop, :], "float32", ops)
        return ops.matmul(self._row_weights, ops.matmul(cropped, self._column_weights))

    def quantize(self, frames: Array, ops: Any = np) -> Array:
        """Resized float32 frames (N, height, width) to uint8."""
        if self.settings.blank_background:
            frames = subtract_background(frames, ops)
        if self.settings.binarise:  # 255 where the rounded gray level is above 1
            return _cast(frames >= 1.5, "uint8", ops) * 255
        return _cast(ops.minimum(frames * self.settings.brighten + 0.5, 255), "uint8", ops)

    def _compute_weights(self, size: int, new_size: int) -> np.ndarray:
        """The contribution of each of `size` lines to each of `new_size` lines."""
        if self.settings.resize == "smooth":
            return compute_triangle_weights(size, new_size)
        interpolation = _INTERPOLATIONS[self.settings.resize]
        identity = np.eye(size, dtype=np.float32)
        return cv2.resize(identity, (new_size, size), interpolation=interpolation)


class VectorPreprocessor:
    """Flattens the observations of `space`, as Gymnasium does: a discrete one becomes one-hot.

    Each bounded component is then scaled to [-1, 1], unless its bounds are 0 and 1.
    """

    dtype: type[np.generic] = np.float32
    MAX_BOUND = 1e6  # environments often use a very large number to mean "unbounded"

    def __init__(self, space: gymnasium.Space) -> None:
        box: Any = gymnasium.spaces.flatten_space(space)
        low, high = box.low.astype(float), box.high.astype(float)
        is_bounded = (np.maximum(abs(low), abs(high)) < self.MAX_BOUND) & (high > low)
        is_scaled = is_bounded & ((low != 0) | (high != 1))
        low, high = np.where(is_scaled, low, -1), np.where(is_scaled, high, 1)
        self.space, self.shape = space, box.shape
        self._centre, self._scale = np.float32((high + low) / 2), np.float32(2 / (high - low))

    def preprocess(self, observations: Any) -> np.ndarray:
        """N raw observations to frames (N, size)."""
        if not isinstance(self.space, gymnasium.spaces.Box):
            observations = [gymnasium.spaces.flatten(self.space, each) for each in observations]
        return self.rescale(np.array(observations, np.float32).reshape(-1, *self.shape))

    def rescale(self, vectors: Array) -> Array:
        return (vectors - self._centre) * self._scale


type AnyPreprocessor = FramePreprocessor | VectorPreprocessor


def make_preprocessor(settings: FrameSettings, env_spec: EnvSpec) -> AnyPreprocessor:
    if env_spec.settings.observation_type == "vector":
        return VectorPreprocessor(env_spec.observation_space)
    return FramePreprocessor(settings, env_spec.screen_shape, env_spec.visible_fraction)


def convert_to_grayscale(screen: np.ndarray) -> np.ndarray:
    """One screen, with no channel axis or with 1 or 3 channels, to (rows, columns)."""
    if screen.ndim == 2:
        return screen
    return screen[..., 0] if screen.shape[2] == 1 else cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)


def compute_triangle_weights(size: int, new_size: int) -> np.ndarray:
    """A triangle filter, (size, new_size): each line is split between its two nearest new lines.

    A small frame then still encodes the ball's exact position, and what the network learns about
    one position generalizes to its neighbours.
    """
    positions = np.linspace(0, new_size - 1, size, dtype=np.float32)
    distances = np.abs(positions[:, None] - np.arange(new_size, dtype=np.float32))
    spacing = (new_size - 1) / max(size - 1, 1)
    radius = spacing if spacing >= 2 else 1  # at that enlargement, 1 would leave new lines empty
    weights = np.maximum(1 - distances / radius, 0)
    return weights / np.maximum(weights.sum(axis=0), 1e-9)


def subtract_background(frames: Array, ops: Any = np) -> Array:
    """Each pixel's distance from the background, which is the median of the middle column."""
    _, height, width = frames.shape
    background = ops.sort(frames[:, :, width // 2], axis=-1)[:, height // 2]
    return ops.abs(frames - ops.reshape(background, (-1, 1, 1)))


def build_observations(frames: Array, motion: str, ops: Any = np) -> Array:
    """The last few frames (N, history_length, *frame_shape), oldest first, as the network's input.

    "blend" is Coetsee's (2017), "difference" Karpathy's (2016) and "stack" Mnih et al.'s (2015).
    """
    if motion == "stack":
        return frames
    previous, current = _cast(frames[:, :1], "float32", ops), _cast(frames[:, 1:], "float32", ops)
    return current + previous / 2 if motion == "blend" else current - previous


class FrameStack:
    """The last few frames of N environments. An episode's first frame fills the whole stack."""

    def __init__(self, first_frames: np.ndarray, settings: FrameSettings) -> None:
        self.motion = settings.motion
        self.frames = np.repeat(first_frames[:, None], settings.history_length, axis=1)

    def push(self, frames: np.ndarray, episode_end: np.ndarray) -> None:
        self.frames = np.concatenate([self.frames[:, 1:], frames[:, None]], axis=1)
        if episode_end.any():
            self.frames[episode_end] = frames[episode_end, None]

    @property
    def newest_frames(self) -> np.ndarray:
        return self.frames[:, -1]

    def get_observations(self) -> np.ndarray:
        return build_observations(self.frames, self.motion)


def _compute_prefix_sums(weights: np.ndarray) -> np.ndarray:
    """Row i is the sum of the first i rows of `weights`."""
    return np.pad(weights.cumsum(axis=0), ((1, 0), (0, 0)))


def _cast(array: Array, dtype: str, ops: Any) -> Array:
    return array.astype(dtype) if ops is np else ops.cast(array, dtype)
