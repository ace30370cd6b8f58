"""The blog's policy gradient as the post writes it (Coetsee, 2017): `compile`, then `fit`.

    python examples/blog_policy_gradient.py [STEPS]

Its updates equal those of `train_pg.py --preset blog`, which is faster and saves its run.
"""

import sys

import gymnasium
import keras
import numpy as np
from keras import layers

from keras_pong.core.optimizers import RMSprop2017
from keras_pong.core.preprocessing import FramePreprocessor, FrameStack
from keras_pong.core.replay import ReplayBatch
from keras_pong.core.settings import FrameSettings
from keras_pong.learners.policy_gradient.history import HistoryBuffer

GAMMA = 0.98
SAMPLE_COUNT = 30  # per call of `fit`
ACTION_COUNT = 6
# Karpathy's frames: every second pixel of the court, as 0 or 255, plus half the previous frame.
FRAMES = FrameSettings(
    crop_top=35,
    crop_bottom=195,
    height=80,
    width=80,
    resize="nearest",
    blank_background=True,
    motion="blend",
)


def build_model() -> keras.Model:
    model = keras.Sequential(
        [
            keras.Input((1, 80, 80)),
            layers.Rescaling(1 / 255),
            layers.Permute((2, 3, 1)),  # CPUs convolve with channels last
            layers.Conv2D(2, 3),
            layers.Flatten(),
            layers.Dropout(0.1),
            layers.Dense(ACTION_COUNT, activation="softmax"),
            # Directly after a softmax, Keras 3 computes crossentropy from the logits. This layer
            # hides them, so that it clips the probabilities, as the Keras of 2017 did.
            layers.Rescaling(1.0),
        ]
    )
    model.compile(loss="categorical_crossentropy", optimizer=RMSprop2017(1e-3, epsilon=1e-8))
    return model


def train(model: keras.Model, batch: ReplayBatch) -> None:
    """Classification, with the actions as labels and the centred returns as sample weights."""
    x, y = batch.observations, keras.utils.to_categorical(batch.actions, ACTION_COUNT)
    advantage = batch.returns - batch.returns.mean()
    model.fit(x, y, sample_weight=advantage, epochs=1, shuffle=False, verbose=0)


def get_noise(point_count: int) -> float:
    """Exploration: what is added to every action's probability."""
    return 0.5 if point_count < 40 else 0.1 if point_count < 60 else 0.01


def main(step_count: int = 300_000, seed: int = 0) -> keras.Model:
    keras.utils.set_random_seed(seed)
    rng, env, model = np.random.default_rng(seed), gymnasium.make("Pong-v0"), build_model()
    preprocessor = FramePreprocessor(FRAMES, screen_shape=(210, 160))
    history = HistoryBuffer(
        capacity=30_000,
        env_count=1,
        frame_shape=preprocessor.shape,
        gamma=GAMMA,
        n_steps=0,  # Monte Carlo returns
        history_length=2,
        motion="blend",
        positive_fraction=0.5,  # oversample the points that were won
    )
    screen, _ = env.reset(seed=seed)
    stack = FrameStack(preprocessor.preprocess([screen]), FRAMES)
    points: list[float] = []

    for step in range(1, step_count + 1):
        policy = model.predict_on_batch(stack.get_observations())[0] + get_noise(len(points))
        action = rng.choice(ACTION_COUNT, size=1, p=policy / policy.sum())
        screen, reward, terminated, truncated, _ = env.step(action[0])

        # The package's arrays have one row per environment. Each point ends a return.
        rewards, episode_end = np.array([reward]), np.array([terminated or truncated])
        history.add(stack.newest_frames, action, rewards, rewards != 0, episode_end)
        if episode_end[0]:
            screen, _ = env.reset()
        stack.push(preprocessor.preprocess([screen]), episode_end)

        if reward:
            points.append(float(reward))
            if len(points) >= 20 and (batch := history.sample(SAMPLE_COUNT, rng)) is not None:
                train(model, batch)
            if len(points) % 20 == 0:
                share = np.mean(np.array(points[-200:]) > 0)
                print(f"step {step:,}: won {share:.1%} of the last {len(points[-200:])} points")
    return model


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
