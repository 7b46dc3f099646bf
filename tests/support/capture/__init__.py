"""Plain Python programs for capture, and their comparison under each transform."""
