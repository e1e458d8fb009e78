"""Hold your own DICOM loader to phantom studies whose right answers are known.

This module needs neither pytest nor hypothesis. ``kneekit.testing.fixtures`` and ``kneekit.testing.strategies`` do.
"""

from kneekit.synth.answers import ExpectedStack, ExpectedStudy, read_manifest
from kneekit.synth.quirks import QUIRKS
from kneekit.synth.study import write_study
from kneekit.testing.conformance import assert_conforms, disagreements

__all__ = [
    "QUIRKS",
    "ExpectedStack",
    "ExpectedStudy",
    "assert_conforms",
    "disagreements",
    "read_manifest",
    "write_study",
]
