"""The PyTorch encoder, its optimizer, early stopping and distributed training."""
