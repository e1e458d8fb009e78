"""Annotator noise: model it, train through it, and tell whether one label table beats another.

Names are imported on first use, so ``import lab`` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lab.comparison.interval import SampleSize, auc_interval
    from lab.confusion import Rates, dependence
    from lab.errors import Caution, LabError
    from lab.explorer.pixel import pixel_minimum
    from lab.explorer.toy import sweep_toy, train_toy
    from lab.fusion.dawid_skene import DawidSkene
    from lab.fusion.votes import Votes
    from lab.learning.loss import ConfusionLoss
    from lab.learning.settings import ConfusionSettings
    from lab.simulation.methods import simulate
    from lab.simulation.sources import Scenario, Source
    from lab.workflows.agree import agree
    from lab.workflows.compare import compare
    from lab.workflows.explore import explore
    from lab.workflows.fuse import fuse
    from lab.workflows.plan import plan
    from lab.workflows.sources import write_sources
    from lab.workflows.train import train_on_sources

_NAMES = {
    "comparison.interval": ("SampleSize", "auc_interval"),
    "confusion": ("Rates", "dependence"),
    "errors": ("Caution", "LabError"),
    "explorer.pixel": ("pixel_minimum",),
    "explorer.toy": ("sweep_toy", "train_toy"),
    "fusion.dawid_skene": ("DawidSkene",),
    "fusion.votes": ("Votes",),
    "learning.loss": ("ConfusionLoss",),
    "learning.settings": ("ConfusionSettings",),
    "simulation.methods": ("simulate",),
    "simulation.sources": ("Scenario", "Source"),
    "workflows.agree": ("agree",),
    "workflows.compare": ("compare",),
    "workflows.explore": ("explore",),
    "workflows.fuse": ("fuse",),
    "workflows.plan": ("plan",),
    "workflows.sources": ("write_sources",),
    "workflows.train": ("train_on_sources",),
}

__all__ = [
    "Caution",
    "ConfusionLoss",
    "ConfusionSettings",
    "DawidSkene",
    "LabError",
    "Rates",
    "SampleSize",
    "Scenario",
    "Source",
    "Votes",
    "agree",
    "auc_interval",
    "compare",
    "dependence",
    "explore",
    "fuse",
    "pixel_minimum",
    "plan",
    "simulate",
    "sweep_toy",
    "train_on_sources",
    "train_toy",
    "write_sources",
]

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return list(__all__)
