"""Hold your own DICOM loader to phantom studies, and your own report reader to golden reports.

This module needs neither pytest nor hypothesis. ``kneekit.testing.fixtures`` and ``kneekit.testing.strategies`` do.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
