"""Work out what the input of `fit` means, and prepare a `Plan` from it."""
