"""Streaming prediction: studies are decoded ahead in a bounded queue, read by every member, and then let go."""
