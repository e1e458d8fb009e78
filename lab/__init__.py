"""Annotator noise: model it, train through it, and tell whether one label table beats another."""
