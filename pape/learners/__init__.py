"""Calibrators, outcome models and boosting."""
