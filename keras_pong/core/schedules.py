"""Schedules: values that change as training proceeds."""

from collections.abc import Sequence


def compute_linear_schedule(start: float, end: float, duration: int, time: int) -> float:
    """From `start` to `end` over `duration`, then `end`."""
    return end if time >= duration else start + (end - start) * time / duration


def compute_step_schedule(levels: Sequence[float], duration: int, time: int) -> float:
    """Each of `levels` for `duration`, then the last one. 0 if there are none."""
    return levels[min(max(time, 0) // duration, len(levels) - 1)] if levels else 0.0
