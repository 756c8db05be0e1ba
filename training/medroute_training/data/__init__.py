"""Training input. Nothing here imports PyTorch."""
