"""Using a trained model: the agent, the rollout loop, evaluation and export."""
