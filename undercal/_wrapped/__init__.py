"""What is known of the wrapped estimator, and how to train it."""
