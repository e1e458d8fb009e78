"""One training loop: ragged windows, several label sources, a pluggable objective, one checkpointable state."""
