"""A match between a person and an agent, its log, and the tally of that log."""
