"""Competing methods, one a file."""
