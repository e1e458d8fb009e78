"""Listing and reading files, writing them atomically, and telling kneekit's own outputs from the user's files."""
