"""Undersample a data frame that may be too large for memory."""
