"""Builds, validates and publishes a snapshot from an export and a model."""
