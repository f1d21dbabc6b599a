"""The saved state: what it holds, how it predicts, and how old ones load."""
