"""Functions of plain arrays: draws, scores and calibrators."""
