"""Runs a function on values without data. It knows containers, carries and regions, and nothing of source code."""
