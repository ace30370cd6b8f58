"""The training loop, its callbacks, and starting and resuming a run."""
