"""Train a DQN to play Pong, as in Debargha Ganguly's "Playing Pong with a DQN".

    python train_dqn.py                  # the paper's simulator, tuned for speed
    python train_dqn.py --env atari      # Atari Pong
    python train_dqn.py --preset paper   # the paper to the letter: hours

To read the algorithm:

    keras_pong/learners/dqn/learner.py   act, train, and the loss
    keras_pong/training/trainer.py       the loop that calls them
    keras_pong/learners/dqn/presets.py   the hyperparameters
"""

import sys

from keras_pong.cli import main

if __name__ == "__main__":
    sys.exit(main(["train-dqn", *sys.argv[1:]], program=f"{sys.orig_argv[0]} {sys.argv[0]}"))
