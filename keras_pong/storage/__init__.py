"""The files of a run directory: their literal keys, and migrations from earlier formats."""
