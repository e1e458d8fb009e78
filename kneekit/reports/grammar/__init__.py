"""From tagged sentences to claims about findings. ``parsing`` runs the steps; ``knees`` and ``verdict`` judge all."""
