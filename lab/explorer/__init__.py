"""Three small experiments on the trace penalty of Zhang, Tanno et al. (2023)."""
