"""The Atari games of the Arcade Learning Environment (Bellemare et al., 2013)."""
