"""Prepare a fit, draw its samples, and train the base on them."""
