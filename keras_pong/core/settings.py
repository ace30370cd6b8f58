"""The settings of preprocessing and of the networks."""

from typing import Annotated, Literal

from pydantic import Field

from keras_pong.config.fields import Count, Positive, PositiveCount
from keras_pong.config.settings import Settings

MAX_SCREEN_ROWS = 10_000


class FrameSettings(Settings):
    """Preprocessing."""

    crop_top: Count = 0
    """The first row of the screen that is kept."""
    crop_bottom: Annotated[PositiveCount, Field(le=MAX_SCREEN_ROWS)] = 400
    """The first row of the screen, below --crop-top, that is dropped."""
    height: Annotated[PositiveCount, Field(ge=8, le=400)] = 60
    """Rows after resizing."""
    width: Annotated[PositiveCount, Field(ge=8, le=400)] = 60
    """Columns after resizing, before --crop-bot."""
    resize: Literal["smooth", "bilinear", "nearest"] = "bilinear"
    """The interpolation. smooth is an antialiasing triangle filter, which loses no small object."""
    blank_background: bool = False
    """Background subtraction: replace each gray level with its distance from the background's."""
    binarise: bool = True
    """Threshold: map every gray level above 1 to 255, and the rest to 0."""
    brighten: Positive = 1.0
    """Without --binarise, the gain applied to gray levels before they are rounded to bytes."""
    motion: Literal["stack", "blend", "difference"] = "stack"
    """How frames combine: a frame stack, frame + previous / 2, or frame - previous."""
    stack_size: Annotated[PositiveCount, Field(le=16)] = 4
    """Frames in a stack."""

    @property
    def history_length(self) -> int:
        """The number of frames from which one observation is built."""
        return self.stack_size if self.motion == "stack" else 2


class NetworkSettings(Settings):
    """The network."""

    network: Literal[
        "paper", "blog", "rows", "narrow-rows", "deep-rows", "nature", "small-cnn", "mlp", "custom"
    ] = "paper"
    """The encoder below the output layer. nature is Mnih et al.'s; custom is for the Python API."""
    white_level: Positive = 1.0
    """The network divides its input pixels by this."""
    zero_level: Annotated[float, Field(ge=0, le=255)] = 0.0
    """The network first subtracts this from its input pixels."""
    activation: Literal["relu", "leaky_relu"] = "relu"
    """The activation of the paper's network. A leaky ReLU has a slope of 0.2 below zero."""
    conv_layers: Annotated[PositiveCount, Field(le=5)] = 1
    """Convolutional layers in the blog's network."""


# The settings that have no meaning for vector observations.
IMAGE_SETTINGS = (
    *(name for name in FrameSettings.model_fields if name != "stack_size"),
    *("white_level", "zero_level"),
)
