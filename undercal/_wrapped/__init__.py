"""What undercal knows of the estimator that it wraps, and how it calls it."""
