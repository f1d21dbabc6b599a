"""Functions of plain arrays: draws, scores, calibrators and decisions."""
