"""The ``StudyReader`` for DICOM files.

``corpus`` finds the studies, ``reader`` reads one, ``headers`` turns a file into frames, and ``pixels`` decodes them.
Only ``fallback`` and ``pixels`` ever see pydicom.
"""
