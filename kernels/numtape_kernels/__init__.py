"""Loops, buffers and scalars, compiled for a device. Private to numtape, of which it knows nothing."""
