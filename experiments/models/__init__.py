"""The monitored models, one family a file."""
