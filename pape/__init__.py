"""Estimate a classifier's performance without labels."""
