"""Arrays in, arrays out: the correction, calibrators, sizes and decisions."""
