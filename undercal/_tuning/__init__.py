"""Compare settings and sizes on folds: the search's stages, and the sampling curve."""
