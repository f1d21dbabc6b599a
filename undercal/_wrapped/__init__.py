"""All that we know of the estimator that is wrapped, and how to train it."""
