"""Shared state that persists across restarts, builds and rollbacks."""
