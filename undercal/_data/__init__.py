"""Read and check input: containers, labels, numbers and rates."""
