"""Figures of the results. Each function returns a matplotlib ``Figure`` and shows nothing."""
