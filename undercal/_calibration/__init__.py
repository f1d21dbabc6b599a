"""Learn a correction from held-out rows, where the formula is not enough."""
