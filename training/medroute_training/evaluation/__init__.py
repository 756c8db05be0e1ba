"""Evaluation on held-out rows. Only `comparisons` imports PyTorch."""
