"""Experiments as data: arms across seeds, with claims to test. docs/studies.md has the format."""
