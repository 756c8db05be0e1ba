"""Text normalization and parsing."""
