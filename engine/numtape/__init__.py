"""Gradients of ordinary NumPy code, compiled to fused native kernels."""
