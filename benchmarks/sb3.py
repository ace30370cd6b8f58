"""Stable-Baselines3's steps per second. `peers` runs this in the peer's own environment.

python -m benchmarks.sb3 equal|zoo dqn|ppo dummy|subprocess THREADS
"""

import json
import sys
import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack
from torch import nn

from keras_pong import DQNConfig, PGConfig

SECONDS = 12


class RowsEncoder(BaseFeaturesExtractor):
    """`networks.build_narrow_rows_encoder`, in PyTorch."""

    def __init__(self, space: gymnasium.spaces.Box, white_level: float) -> None:
        super().__init__(space, features_dim=128)
        self.white_level = white_level
        frames, height, width = space.shape
        self.layers = nn.Sequential(
            *(nn.Conv1d(frames * width, 32, 4, stride=2, padding=1), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(32 * height // 2, 128), nn.LayerNorm(128), nn.ReLU()),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.layers(pixels.transpose(2, 3).flatten(1, 2) / self.white_level)


def build_equal_work_model(learner: str, vector_env_class: Any) -> Any:
    """Our frames, network, games, batch size and updates per step."""
    config: Any = (DQNConfig if learner == "dqn" else PGConfig)(env="atari", sticky_actions=0)

    assert config.network == "narrow-rows", "RowsEncoder must match the preset's network"

    def make_env() -> gymnasium.Env:
        preprocessor = config.make_preprocessor()
        space = gymnasium.spaces.Box(0, 255, (1, *preprocessor.shape), np.uint8)
        env = config.env_spec.make_env(obs_type="grayscale")
        env = gymnasium.wrappers.TransformObservation(
            env, lambda s: preprocessor.preprocess(s[None]), space
        )
        actions = gymnasium.spaces.Discrete(3)
        return gymnasium.wrappers.TransformAction(
            env, config.env_spec.env_actions.__getitem__, actions
        )

    env = VecFrameStack(vector_env_class([make_env] * config.games), config.history_length, "first")
    network = {"features_extractor_class": RowsEncoder, "net_arch": [], "normalize_images": False}
    network["features_extractor_kwargs"] = {"white_level": config.white_level}
    shared = {"policy_kwargs": network, "batch_size": config.batch_size}
    if isinstance(config, PGConfig):
        epochs = config.samples // config.train_every  # floor division: fewer updates than ours
        return sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=epochs, **shared)
    return sb3.DQN(
        "MlpPolicy",
        env,
        buffer_size=config.replay_size,
        learning_starts=config.warmup_steps,
        train_freq=max(config.train_every // config.games, 1),
        gradient_steps=max(config.games // config.train_every, 1),
        n_steps=config.n_steps,
        target_update_interval=config.sync_every * config.train_every,
        exploration_initial_eps=config.final_epsilon,
        exploration_final_eps=config.final_epsilon,
        **shared,
    )


def build_zoo_model(learner: str) -> Any:
    """The settings of the Zoo's Atari runs that bear on speed. Warm-up is cut short."""
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", 1 if learner == "dqn" else 8), 4)
    if learner == "ppo":
        return sb3.PPO("CnnPolicy", env, n_steps=128, n_epochs=4, batch_size=256)
    return sb3.DQN("CnnPolicy", env, buffer_size=10_000, learning_starts=100, train_freq=4)


def main(kind: str, learner: str, vector_env: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    # With the default start method, each of 48 processes imports PyTorch, which takes minutes.
    forked_class = partial(SubprocVecEnv, start_method="fork")
    vector_env_class = DummyVecEnv if vector_env == "dummy" else forked_class
    model = (
        build_equal_work_model(learner, vector_env_class)
        if kind == "equal"
        else build_zoo_model(learner)
    )
    chunk_steps = 4096 if kind == "equal" else 512
    model.learn(chunk_steps)
    first_step, start_time = model.num_timesteps, time.perf_counter()
    while (elapsed := time.perf_counter() - start_time) < SECONDS:
        model.learn(chunk_steps, reset_num_timesteps=False)
    rate = round((model.num_timesteps - first_step) / elapsed)
    print(json.dumps({"steps_per_second": rate, "version": sb3.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
