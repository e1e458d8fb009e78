"""Knee MRI studies and their reports in, a probability for each finding out.

Each command is a function here. They are imported on first use, so ``import kneekit`` loads no heavy library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
