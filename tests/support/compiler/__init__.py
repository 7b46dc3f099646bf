"""Runs graphs and kernels in several ways, and looks inside what was compiled."""
