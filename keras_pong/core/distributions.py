"""Categorical distributions over A actions, for N environments. Every array is (N, A)."""

import numpy as np


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def add_uniform_noise(probabilities: np.ndarray, noise: float) -> np.ndarray:
    """Add `noise` to every probability, and normalize again (Coetsee, 2017)."""
    return (probabilities + noise) / (1 + noise * probabilities.shape[1])


def sample_categorical(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One action for each row, (N,), by inverse transform sampling."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)
