"""Reading radiology reports: a small grammar over one lexicon of nine languages.

``text`` cleans a report and cuts it into sentences, with the words in ``lexicons``. ``grammar`` finds their claims,
``scores`` gives each a number, and ``reader`` runs those steps. ``llm`` and ``extractors`` are the other readers, and
``labelling`` makes a label table with any of the three.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
