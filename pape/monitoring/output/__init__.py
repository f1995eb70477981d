"""Results for people and programs: terminal, plots, web page and files."""
