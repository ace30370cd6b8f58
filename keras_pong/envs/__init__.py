"""The environments: the paper's simulator, Atari, and other Gymnasium environments. No Keras."""
