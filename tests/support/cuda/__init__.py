"""Simulated devices, and the comparison of a device with the CPU."""
