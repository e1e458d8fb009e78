"""The ``StudyReader`` for DICOM files.

``corpus`` finds the studies, ``reader`` reads one, ``headers`` turns a file into frames, and ``pixels`` decodes them.
A header is read by the first of three that can: ``siblings``, ``scanner`` and ``fallback``.
Only ``fallback`` and ``pixels`` ever see pydicom.
"""
