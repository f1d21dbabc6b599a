"""Read and check the input: containers, labels, numbers and keep rates."""
