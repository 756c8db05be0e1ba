"""Operating-system and array primitives."""
