"""What every folder needs: array types, names, coded warnings and whole-file writes."""
