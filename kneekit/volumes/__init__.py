"""The ``StudyReader`` for volume lists: tables that name NIfTI and ``.npy`` files.

``table`` reads the list, ``files`` reads one file's voxels, ``placement`` works out how they lie in the patient, and
``reader`` makes stacks of them.
"""
