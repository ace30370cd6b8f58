"""Returns and advantages. B is the batch size, and n the length of the longest segment."""

import numpy as np


def compute_discounted_returns(rewards: np.ndarray, gamma: float) -> np.ndarray:
    """G = r0 + gamma r1 + gamma^2 r2 + ... (Sutton and Barto, 2018, eq. 3.8). (B, n) to (B,)."""
    return (rewards * gamma ** np.arange(rewards.shape[1])).sum(axis=1).astype(np.float32)


def compute_bootstrap_discounts(
    lengths: np.ndarray, terminal: np.ndarray, gamma: float
) -> np.ndarray:
    """The factor of the value estimate in an n-step return (Sutton and Barto, 2018, eq. 7.1).

    It is gamma^length, or 0 after a terminal step. All arrays are (B,).
    """
    return np.where(terminal, 0, gamma**lengths).astype(np.float32)


def compute_reward_scale(rewards: np.ndarray, gamma: float, max_return: float) -> float:
    """The factor, at most 1, that brings mean |reward| / (1 - gamma) down to `max_return`.

    A network with small initial outputs needs thousands of updates to reach values near 100
    (Henderson et al., 2018, on reward scale). `rewards` has any shape.
    """
    horizon = 1 / max(1 - gamma, 1e-3)
    return max_return / max(float(np.abs(rewards).mean()) * horizon, max_return)


def centre_advantages(advantages: np.ndarray) -> np.ndarray:
    """Subtract the sample's mean, which is a constant baseline (Williams, 1992). (B,) to (B,)."""
    return advantages - advantages.mean()


def normalise_advantages(advantages: np.ndarray) -> np.ndarray:
    """Scale to a standard deviation of 1, so that the step size ignores the rewards'. (B,)."""
    return advantages / (advantages.std() + 1e-8)
