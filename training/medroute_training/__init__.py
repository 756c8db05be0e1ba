"""Training, export to ONNX, and evaluation."""

import os

import medroute_core  # noqa: F401  (Disables the telemetry of the libraries.)

# OpenMP reads this when PyTorch is imported. With a long spin-wait, one other busy process slows
# training tenfold.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
