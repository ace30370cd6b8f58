"""Once the replay buffer is full, further steps retain no memory."""

import gc
import sys
import tracemalloc

import helpers
import pytest

from keras_pong import PongError
from keras_pong.training.trainer import Callback

FIRST_STEP, LAST_STEP = 400, 1_600  # 300 steps of four environments, with a full replay buffer


class AllocationCounter(Callback):
    def on_step(self, trainer):
        if trainer.step_count == FIRST_STEP:
            gc.collect()
            self.object_count = len(gc.get_objects())
            tracemalloc.start()
        elif trainer.step_count == LAST_STEP:
            gc.collect()
            # Python's cache of attribute names is bounded, but TensorFlow fills it only slowly.
            sys._clear_internal_caches()
            self.new_byte_count = tracemalloc.get_traced_memory()[0]
            self.new_object_count = len(gc.get_objects()) - self.object_count

    def on_close(self):
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("make_config", [helpers.make_dqn_config, helpers.make_pg_config])
def test_memory_is_constant_once_replay_buffer_is_full(make_config, tmp_path):
    counter = AllocationCounter()
    config = make_config(steps=LAST_STEP, log_every=350, save_seconds=3600)
    helpers.train_run(config, tmp_path, counter)
    rows = helpers.read_rows(tmp_path)
    assert rows[-1]["updates"] > rows[0]["updates"] + 20
    assert counter.new_object_count < 100  # one retained at each step would be 300
    assert counter.new_byte_count < 25_000  # the smallest array at each step would be more


def test_run_that_exceeds_memory_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_pong.system.get_available_memory", lambda: 2e9)
    with pytest.raises(PongError, match=r"3\.0 GB of memory and 2\.0 GB .* lower replay_size"):
        helpers.train_run(helpers.make_dqn_config(replay_size=10**7), tmp_path / "run")
    assert not (tmp_path / "run").exists()
