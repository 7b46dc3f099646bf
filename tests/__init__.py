"""The tests mirror the source. What they share is in `support`."""
