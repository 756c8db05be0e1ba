"""Checks on a single text: urgency, language, and dependence on unstated facts."""
