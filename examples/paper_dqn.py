"""The paper's DQN (Ganguly, 2020) in plain Keras: `compile`, then `train_on_batch`.

    python examples/paper_dqn.py [FRAMES]

Its updates equal those of `train_dqn.py --preset paper`. Like that preset, it needs hours to learn.
"""

import sys
from typing import Any

import gymnasium
import keras
import numpy as np
from keras import layers

from keras_pong.core.preprocessing import FramePreprocessor, FrameStack
from keras_pong.core.replay import ReplayBatch, ReplayBuffer
from keras_pong.core.settings import FrameSettings

GAMMA = 0.99
BATCH_SIZE = 48
WARMUP_FRAMES = 1_000
TARGET_UPDATE_INTERVAL = 100
ACTION_COUNT = 3
FRAMES = FrameSettings(height=60, width=60, resize="bilinear", binarise=True, stack_size=4)


def build_q_network() -> keras.Model:
    def make_initializers() -> dict[str, Any]:
        return {
            "kernel_initializer": keras.initializers.TruncatedNormal(stddev=0.02),
            "bias_initializer": keras.initializers.Constant(0.01),
        }

    return keras.Sequential(
        [
            keras.Input((4, 60, 50)),
            layers.Permute((2, 3, 1)),  # CPUs convolve with channels last
            layers.Conv2D(32, 6, 4, "same", activation="relu", **make_initializers()),
            layers.MaxPooling2D(2, padding="same"),
            layers.Conv2D(64, 4, 2, "same", activation="relu", **make_initializers()),
            layers.Conv2D(64, 3, 1, "same", activation="relu", **make_initializers()),
            layers.Flatten(),
            layers.Dense(512, activation="relu", **make_initializers()),
            layers.Dense(ACTION_COUNT, **make_initializers()),
        ]
    )


def build_regressor(q_network: keras.Model) -> keras.Model:
    """A model from (observation, one-hot action) to Q(s, a), which shares `q_network`'s weights."""
    observations, actions = keras.Input((4, 60, 50)), keras.Input((ACTION_COUNT,))
    q_values = layers.Dot(axes=1)([q_network(observations), actions])
    regressor = keras.Model([observations, actions], q_values)
    regressor.compile(loss="mse", optimizer=keras.optimizers.Adam(1e-6, epsilon=1e-8))
    return regressor


def train(regressor: keras.Model, target_network: keras.Model, batch: ReplayBatch) -> None:
    """Regression of Q(s, a) on the TD target, r + gamma max_a' Q_target(s', a')."""
    next_q_values = target_network.predict_on_batch(batch.next_observations)
    targets = batch.returns + batch.discounts * next_q_values.max(axis=1)
    actions = keras.utils.to_categorical(batch.actions, ACTION_COUNT)
    regressor.train_on_batch([batch.observations, actions], targets[:, None])


def main(frame_count: int = 1_500_000, seed: int = 0) -> keras.Model:
    keras.utils.set_random_seed(seed)
    rng, env = np.random.default_rng(seed), gymnasium.make("KerasPong/Pong-v0")
    q_network, target_network = build_q_network(), build_q_network()
    regressor = build_regressor(q_network)
    # The right sixth of the court, which holds the scripted opponent, is cropped.
    preprocessor = FramePreprocessor(FRAMES, screen_shape=(400, 400), visible_fraction=5 / 6)
    replay_buffer = ReplayBuffer(200_000, 1, preprocessor.shape, gamma=GAMMA)
    screen, _ = env.reset(seed=seed)
    stack = FrameStack(preprocessor.preprocess([screen]), FRAMES)
    never = np.array([False])  # the game has no terminal state and no episode end
    reward_total = 0.0

    for frame in range(frame_count):
        epsilon = np.interp(frame, [0, 10_000], [1, 0.05])
        if rng.random() < epsilon:
            action = rng.choice(ACTION_COUNT, size=1, p=[0.9, 0.05, 0.05])
        else:
            action = q_network.predict_on_batch(stack.get_observations()).argmax(axis=1)
        screen, reward, *_ = env.step(action[0])
        replay_buffer.add(stack.newest_frames, action, np.array([reward]), never, never)
        stack.push(preprocessor.preprocess([screen]), never)

        if frame % TARGET_UPDATE_INTERVAL == 0:
            target_network.set_weights(q_network.get_weights())
        if frame >= WARMUP_FRAMES and (batch := replay_buffer.sample(BATCH_SIZE, rng)) is not None:
            train(regressor, target_network, batch)

        reward_total += float(reward)
        if (frame + 1) % 1_000 == 0:
            print(f"frame {frame + 1:,}: reward {reward_total:+.0f} in the last 1,000 frames")
            reward_total = 0
    return q_network


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
