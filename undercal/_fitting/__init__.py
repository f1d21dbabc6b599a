"""Fit a model. Start reading at `training/plan.py`."""
