"""Choose rows, from arrays or from large tables."""
