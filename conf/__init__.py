"""Hydra configs of the benchmark."""
