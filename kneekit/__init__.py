"""Knee MRI studies and their reports in, twelve probabilities out.

Each command is a function here. They are imported on first use, so ``import kneekit`` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kneekit.version import __version__

if TYPE_CHECKING:
    from kneekit.cache.store import Cache, open_cache
    from kneekit.errors import KneekitError
    from kneekit.findings import FINDINGS, State
    from kneekit.notices import Code, Notice, Status
    from kneekit.recipe import Recipe, load_recipe
    from kneekit.reports import read_report
    from kneekit.scoring.labels import LabelTable, read_labels, write_labels
    from kneekit.vocabulary import Plane, Side, Weighting
