"""Tokenization, ONNX inference and vector search."""
