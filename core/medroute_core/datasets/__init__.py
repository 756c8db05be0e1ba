"""Readers for forum exports, and dataset splits."""
