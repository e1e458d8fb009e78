"""Packages of trained members: the manifest, loading and fingerprints, and the runs folder beside them."""
