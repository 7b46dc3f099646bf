"""Runs ops and graphs on an NVIDIA GPU. `runtime/devices.py` imports this when a device is first named."""
