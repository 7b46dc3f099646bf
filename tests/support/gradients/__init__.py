"""Programs whose derivatives are easy to get wrong."""
