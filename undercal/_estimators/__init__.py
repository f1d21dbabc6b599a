"""What the public estimators share: options, the steps of a fit, and the report."""
