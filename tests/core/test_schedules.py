"""Schedules, against hand-computed values."""

import pytest

from keras_pong.core import schedules


def test_linear_schedule():
    values = [
        schedules.compute_linear_schedule(1, 0.05, 10_000, time)
        for time in (0, 5_000, 10_000, 10**9)
    ]
    assert values == pytest.approx([1, 0.525, 0.05, 0.05])


def test_linear_schedule_with_zero_duration():
    assert schedules.compute_linear_schedule(1, 0.05, 0, 0) == 0.05


def test_step_schedule():
    times = -20, 0, 19, 20, 39, 40, 10**6
    levels = [schedules.compute_step_schedule((0.5, 0.1, 0.01), 20, time) for time in times]
    assert levels == [0.5, 0.5, 0.5, 0.1, 0.1, 0.01, 0.01]


def test_step_schedule_without_levels():
    assert schedules.compute_step_schedule((), 20, 5) == 0
