"""Draw samples, and train the base on them."""
