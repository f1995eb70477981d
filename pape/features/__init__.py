"""Users' columns as a matrix of numbers. Nothing after this folder knows of text or embeddings."""
