"""The statistics of a stored run. Nothing here formats or draws."""
