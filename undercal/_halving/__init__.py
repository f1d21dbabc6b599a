"""The successive halving by which UndersampledSearchCV compares its candidates."""
