"""The fitted model: its records, how it predicts, its saved form and its plain copy."""
