"""Any other Gymnasium environment with discrete actions."""
