"""Classification of question pairs."""
