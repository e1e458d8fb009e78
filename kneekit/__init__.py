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
    from kneekit.scoring.label_files import read_labels, write_labels
    from kneekit.scoring.labels import LabelTable
    from kneekit.training.objectives import Objective
    from kneekit.vocabulary import Plane, Side, Weighting
    from kneekit.workflows.bench import benchmark
    from kneekit.workflows.blend import blend
    from kneekit.workflows.bundle import bundle
    from kneekit.workflows.cache import build_cache
    from kneekit.workflows.coverage import coverage
    from kneekit.workflows.demo import demo
    from kneekit.workflows.evaluate import evaluate
    from kneekit.workflows.explain import explain
    from kneekit.workflows.labels import labels
    from kneekit.workflows.link import link
    from kneekit.workflows.predict import predict
    from kneekit.workflows.qc import qc
    from kneekit.workflows.regress import regress
    from kneekit.workflows.scan import scan
    from kneekit.workflows.synth import synthesise
    from kneekit.workflows.train import train
    from kneekit.workflows.verify import verify

__all__ = [
    "FINDINGS",
    "Cache",
    "Code",
    "KneekitError",
    "LabelTable",
    "Notice",
    "Objective",
    "Plane",
    "Recipe",
    "Side",
    "State",
    "Status",
    "Weighting",
    "__version__",
    "benchmark",
    "blend",
    "build_cache",
    "bundle",
    "coverage",
    "demo",
    "evaluate",
    "explain",
    "labels",
    "link",
    "load_recipe",
    "open_cache",
    "predict",
    "qc",
    "read_labels",
    "read_report",
    "regress",
    "scan",
    "synthesise",
    "train",
    "verify",
    "write_labels",
]

_EXPORTS = {
    "cache.store": "Cache open_cache",
    "errors": "KneekitError",
    "findings": "FINDINGS State",
    "notices": "Code Notice Status",
    "recipe": "Recipe load_recipe",
    "reports": "read_report",
    "scoring.label_files": "read_labels write_labels",
    "scoring.labels": "LabelTable",
    "training.objectives": "Objective",
    "vocabulary": "Plane Side Weighting",
    "workflows.bench": "benchmark",
    "workflows.blend": "blend",
    "workflows.bundle": "bundle",
    "workflows.cache": "build_cache",
    "workflows.coverage": "coverage",
    "workflows.demo": "demo",
    "workflows.evaluate": "evaluate",
    "workflows.explain": "explain",
    "workflows.labels": "labels",
    "workflows.link": "link",
    "workflows.predict": "predict",
    "workflows.qc": "qc",
    "workflows.regress": "regress",
    "workflows.scan": "scan",
    "workflows.synth": "synthesise",
    "workflows.train": "train",
    "workflows.verify": "verify",
}

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
