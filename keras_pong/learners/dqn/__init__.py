"""Deep Q-learning: the paper's learner."""
