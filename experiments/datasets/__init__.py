"""The benchmark's datasets, one design a file."""
