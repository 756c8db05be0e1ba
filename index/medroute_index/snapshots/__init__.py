"""The snapshot format, and its local and remote storage."""
