"""Training through a confusion matrix for each source: the only part of ``lab`` that needs torch."""
