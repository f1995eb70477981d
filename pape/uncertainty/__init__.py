"""Intervals and distributions."""
