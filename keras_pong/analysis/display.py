"""What figures and videos both show: an observation as an image, and the conditions of play."""

import numpy as np

from keras_pong.inference.agent import Agent
from keras_pong.learners.run_config import RunConfig


def convert_to_image(observation: np.ndarray, motion: str) -> np.ndarray:
    """An observation (frames, height, width) as one grayscale image, with older frames dimmer."""
    values = observation.astype(np.float32)
    background = np.median(values)
    contrast = values - background
    # The square root brightens a ball that resizing has made faint.
    contrast = np.sign(contrast) * np.sqrt(np.abs(contrast) / max(np.abs(contrast).max(), 1))
    if motion == "difference":
        return (127.5 + 127.5 * contrast[0]).astype(np.uint8)
    weights = np.linspace(1, 0.3, len(values))[::-1, None, None]
    image = (255 * np.abs(contrast) * weights).max(axis=0).astype(np.uint8)
    return 255 - image if background >= 255 else image


def describe_conditions(agent: Agent, config: RunConfig) -> str:
    """Two lines: the environment of `config`, in which `agent` played, and the agent's weights."""
    env_spec = config.env_spec
    parts = filter(None, [env_spec.describe_env(), env_spec.describe_differences(agent.config)])
    return f"Environment: {', '.join(parts)}\nModel: {agent.status}"
