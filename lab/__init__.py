"""Annotator noise: model it, train through it, and tell whether one label table beats another.

Names are imported on first use, so ``import lab`` loads no heavy library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
