"""Runs graphs: one op at a time, or lowered to kernels and compiled as a whole."""
