"""The displays, which draw with Matplotlib."""
