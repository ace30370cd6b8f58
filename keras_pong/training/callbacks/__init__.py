"""The callbacks of every run: evaluation, logging and checkpoints, which run in that order."""
