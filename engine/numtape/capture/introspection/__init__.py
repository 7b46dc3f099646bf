"""What Python can tell of objects, functions and libraries. It knows nothing of traces."""
