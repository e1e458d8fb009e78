"""Joining the rows of a hospital's table to its DICOM studies."""
