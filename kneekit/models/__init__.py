"""The model: an encoder, a head and augmentations, each found by its name in a recipe."""
