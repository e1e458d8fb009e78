"""Encoders, heads, and packages of trained members."""
