"""Building blocks of both learners: preprocessing, replay, networks, returns and losses."""
