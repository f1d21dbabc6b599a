"""The steps of `fit`, and its checks."""
