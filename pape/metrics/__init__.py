"""Metrics, evaluated alike on labels, on predictions of them and on weighted rows."""
