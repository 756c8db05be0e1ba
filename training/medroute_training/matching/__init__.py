"""Training of the model that finds similar questions."""
