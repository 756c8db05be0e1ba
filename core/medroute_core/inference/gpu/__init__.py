"""Inference and search on an NVIDIA GPU."""
