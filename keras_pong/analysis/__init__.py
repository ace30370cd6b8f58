"""What a trained agent has learnt: saliency, misses, values, filters and dead units."""
