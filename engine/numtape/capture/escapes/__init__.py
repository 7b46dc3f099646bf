"""Values on their way to code that has no hooks, and the ways around the tape that this opens."""
