"""Videos of an agent, with its score and optionally its inputs and outputs."""
