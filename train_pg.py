"""Train a policy gradient to play Pong, as in Dirko Coetsee's "A simple policy gradient
implementation with keras (part 2)".

    python train_pg.py                 # Atari Pong, tuned for speed
    python train_pg.py --env sim       # the paper's simulator
    python train_pg.py --preset blog   # the post to the letter: it works, or gets stuck

To read the algorithm:

    keras_pong/learners/policy_gradient/learner.py   act, train, and the loss
    keras_pong/training/trainer.py                   the loop that calls them
    keras_pong/learners/policy_gradient/presets.py   the hyperparameters
"""

import sys

from keras_pong.cli import main

if __name__ == "__main__":
    sys.exit(main(["train-pg", *sys.argv[1:]], program=f"{sys.orig_argv[0]} {sys.argv[0]}"))
