"""Applies ops to values, records those that something is tracing, and differentiates the record."""
