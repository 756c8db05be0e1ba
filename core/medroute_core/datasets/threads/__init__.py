"""Joins a forum's own tables of posts, threads and categories into consultations."""
