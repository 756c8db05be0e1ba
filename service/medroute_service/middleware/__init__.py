"""ASGI middleware that filters requests before the routes."""
