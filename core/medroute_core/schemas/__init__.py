"""Pydantic models of records, API messages and stored files."""
