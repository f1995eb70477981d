"""What a sweep computes, one kind of cache entry a file."""
