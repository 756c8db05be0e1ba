"""Masking of personal data, and filtering of erased consultations."""
