"""Warn of a fitted model whose probabilities may be off."""
