"""A run: its plan, its jobs, and the gathering of their results."""
