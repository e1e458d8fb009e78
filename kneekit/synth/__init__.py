"""A phantom knee, the DICOM files that scanners would write for it, and reports to match.

Nothing here imports the DICOM reader or the report reader, so that a generator and a reader cannot share a mistake.
Nothing here is public either: use ``kneekit.synthesise`` and ``kneekit.testing``.
"""
