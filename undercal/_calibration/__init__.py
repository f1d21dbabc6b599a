"""Test the formula's premise on held-out rows, and mend it where it fails."""
