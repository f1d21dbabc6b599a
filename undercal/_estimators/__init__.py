"""What the public estimators share, and the machinery of the stream and the search."""
