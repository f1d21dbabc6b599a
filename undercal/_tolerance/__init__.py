"""Find the size of the sample that a tolerance calls for."""
