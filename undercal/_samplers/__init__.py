"""The samplers, which choose rows of a table that is in memory."""
