"""Tunes a CUDA kernel from Python, by writing its spec."""
