"""Learning curves, and what all figures share."""
