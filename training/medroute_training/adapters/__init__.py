"""Pretrained LoRA adapters over public models, and their export into a model directory."""
