"""Simulated sources with known error rates, and how each method fares on them."""
