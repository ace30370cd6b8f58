"""The learning algorithms, with their settings and presets."""
