"""The parts of a bundle for an offline notebook: the trimmed package, kneekit's wheel, other wheels, the notebook."""
