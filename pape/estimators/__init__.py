"""The label-free estimators."""
