"""From DICOM files to stacks with an order, a plane, a contrast and a side, and to their pixels.

``corpus`` finds the studies, ``study`` reads one, and ``pixels`` reads a frame. Only ``fallback`` and ``pixels`` ever
see pydicom; everything else works on the frozen records of ``records``.
"""
