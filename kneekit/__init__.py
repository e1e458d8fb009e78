"""Knee MRI studies and their reports in, twelve probabilities out."""
