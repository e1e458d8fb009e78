"""What a user may ask of a corpus, checked once."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, TypedDict, Unpack, get_args

import numpy as np

from kneekit.errors import RecipeError, check_choice
from kneekit.synth.encoding import SYNTAXES
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size
from kneekit.synth.quirks import resolve_quirks
from kneekit.synth.reporting import ReportNoise

ANNOTATED_ONE_IN = 12
MAX_STUDIES = 10**7 - 1  # in a split: an accession number has seven digits for them


class CorpusOptions(TypedDict, total=False):
    """The keywords of ``kneekit.synthesise``, which describes them."""

    test_studies: int | None
    annotated: int | None
    seed: int
    size: Size
    lesions: LesionStyle
    quirks: Iterable[str] | str
    syntax: str
    omit_rate: float
    overcall_rate: float
    duplicate_rate: float


@dataclass(frozen=True)
class StudyStyle:
    """What all the studies of a corpus have in common."""

    size: Size
    lesions: LesionStyle
    quirks: tuple[str, ...]
    noise: ReportNoise


@dataclass(frozen=True)
class CorpusSettings:
    """Everything that decides a corpus's bytes."""

    train_studies: int
    test_studies: int
    annotated: int
    seed: int
    style: StudyStyle

    @classmethod
    def from_options(cls, studies: int, **options: Unpack[CorpusOptions]) -> "CorpusSettings":
        """Check the options, and fill in the defaults."""
        for name in options:
            if name not in CorpusOptions.__annotations__:
                raise TypeError(f"synthesise() got an unexpected keyword argument '{name}'")
        studies = whole_number("studies", studies, 1, MAX_STUDIES)
        test_studies, annotated = options.get("test_studies"), options.get("annotated")
        if test_studies is None:
            test_studies = max(1, round(studies / 4))
        if annotated is None:
            annotated = math.ceil(studies / ANNOTATED_ONE_IN)
        return cls(
            train_studies=studies,
            test_studies=whole_number("test_studies", test_studies, most=MAX_STUDIES),
            annotated=whole_number("annotated", annotated, most=studies),
            seed=whole_number("seed", options.get("seed", 0)),
            style=_style(options),
        )

    @property
    def total(self) -> int:
        return self.train_studies + self.test_studies

    @property
    def keys(self) -> list[tuple[int, int, int]]:
        """Each study's seed, split and number, the training studies first."""
        counts = (self.train_studies, self.test_studies)
        return [(self.seed, split, number) for split, count in enumerate(counts) for number in range(count)]

    def for_manifest(self) -> dict[str, Any]:
        style = self.style
        knees = {"seed": self.seed, "size": style.size, "lesions": style.lesions, "quirks": style.quirks}
        return knees | asdict(style.noise)


def _style(options: CorpusOptions) -> StudyStyle:
    size, lesions = options.get("size", "small"), options.get("lesions", "bold")
    check_style(size, lesions)
    syntax = options.get("syntax", "explicit")
    check_choice("syntax", syntax, list(SYNTAXES))
    quirks = resolve_quirks(options.get("quirks", ()))
    if syntax != "explicit":
        quirks = resolve_quirks([*quirks, syntax])
    noise = ReportNoise(
        float(options.get("omit_rate", ReportNoise.omit_rate)),
        float(options.get("overcall_rate", ReportNoise.overcall_rate)),
        float(options.get("duplicate_rate", ReportNoise.duplicate_rate)),
    )
    return StudyStyle(size, lesions, quirks, noise)


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """A plain int. UIDs are made from a seed's text, which for one of numpy's integers is not the same."""
    if not isinstance(value, int | np.integer) or value < least or (most is not None and value > most):
        limits = f"from {least} up" if most is None else f"from {least} to {most:,}"
        raise RecipeError(f"{name} is {value!r}. Give a whole number {limits}.")
    return int(value)


def check_style(size: Size, lesions: LesionStyle) -> None:
    check_choice("size", size, get_args(Size))
    check_choice("lesions", lesions, get_args(LesionStyle))
