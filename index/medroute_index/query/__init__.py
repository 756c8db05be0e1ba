"""Query execution against a loaded snapshot."""
