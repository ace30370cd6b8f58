"""Field types, and the base class of every group of settings."""
