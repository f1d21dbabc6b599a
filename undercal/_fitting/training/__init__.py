"""The fit itself: draw at a given size, train, correct and calibrate."""
