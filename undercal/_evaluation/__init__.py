"""Hold rows out, and use them to choose a size and to test the formula's premise."""
