"""Findings as figures. Only this folder imports matplotlib."""
