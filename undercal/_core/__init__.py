"""Functions of plain arrays: draws, sizes, calibrators and statistical tests."""
