"""The checkpoint file, and the keys of format 2."""

import json

import helpers
import numpy as np
import pytest
import zstandard

from keras_pong import DQNConfig, PongError
from keras_pong.storage import checkpoint

# Changing any of these keys needs a new format version, and a migration.
COMMON_KEYS = """
    settings frame_stack rows best_evaluation seconds
    episodes/running_scores episodes/final_scores episodes/reward_total episodes/event_totals
    episodes/action_counts
    learner/step_count learner/update_count learner/units_since_update learner/variables
    learner/rng learner/metric_totals learner/custom
    learner/replay_buffer/time learner/replay_buffer/frames learner/replay_buffer/actions
    learner/replay_buffer/rewards learner/replay_buffer/terminal learner/replay_buffer/episode_end
    learner/replay_buffer/episode_steps learner/replay_buffer/episode_starts
"""
SIMULATOR_KEYS = """
    env/frame env/actions env/obstacles env/ball_x env/ball_y env/direction_x env/direction_y
    env/speed_x env/agent_y env/opponent_y env/agent_score env/opponent_score env/rng
"""
GENERIC_KEYS = " env/rng env/seeds env/actions env/frames "
DQN_KEYS = " learner/replay_buffer/extras "
PG_KEYS = """
    learner/point_count learner/replay_buffer/extras/behavior_probabilities
    learner/replay_buffer/is_positive learner/replay_buffer/return_lengths
    learner/replay_buffer/return_starts
"""


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        (helpers.make_dqn_config(steps=4), SIMULATOR_KEYS + DQN_KEYS),
        (helpers.make_pg_config(steps=4), SIMULATOR_KEYS + PG_KEYS),
        (DQNConfig(**helpers.CARTPOLE | {"steps": 4}), GENERIC_KEYS + DQN_KEYS),
    ],
    ids=["dqn", "pg", "cartpole"],
)
def test_stored_keys(config, keys, tmp_path):
    helpers.train_run(config, tmp_path)
    with zstandard.open(tmp_path / "checkpoint.zst", "rb") as stream:
        header = json.loads(stream.read().partition(b"\n")[0])
    actual = {*header["values"], *(key for key, _, _ in header["arrays"])}
    for parent in "learner/variables", "learner/rng", "env/rng":  # indices, and NumPy's own keys
        actual = {parent if key.startswith(parent + "/") else key for key in actual}
    assert header["format_version"] == 2
    assert actual == set((COMMON_KEYS + keys).split())


def test_damage_at_any_byte_is_detected(tmp_path):
    path, weights = tmp_path / "checkpoint.zst", np.random.default_rng(0).random(40)
    checkpoint.write_checkpoint(path, {"step": 3, "network": {"weights": weights}})
    data = path.read_bytes()
    assert np.array_equal(checkpoint.read_checkpoint(path)["network"]["weights"], weights)
    flipped = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(8, len(data))]
    for damaged in flipped + [data[:i] for i in range(len(data))]:
        path.write_bytes(damaged)
        try:
            state = checkpoint.read_checkpoint(path, max_bytes=1e6)
        except PongError as error:
            assert "damaged" in str(error)
        else:  # a few bits of the format are unused
            assert state["step"] == 3
            assert np.array_equal(state["network"]["weights"], weights)


def test_oversized_arrays_are_rejected(tmp_path):
    checkpoint.write_checkpoint(tmp_path / "checkpoint.zst", {"frames": np.zeros(1000)})
    with pytest.raises(PongError, match="its arrays are too large"):
        checkpoint.read_checkpoint(tmp_path / "checkpoint.zst", max_bytes=7999)
