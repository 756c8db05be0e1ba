"""Ranking of doctors for a query."""
