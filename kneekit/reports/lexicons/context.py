"""The words in ``word_lists/context.toml``, as patterns over folded text."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import RootModel

from kneekit.reports.datafiles import read_toml
from kneekit.reports.text.normalise import fold

CONTEXT_WORDS = Path(__file__).parent / "word_lists" / "context.toml"

Kind: TypeAlias = Literal[
    "placeholder",
    "examination",
    "change",
    "negative",
    "no_side",
    "comparison",
    "elsewhere",
    "afterwards",
    "page",
    "department",
    "margin",
    "last_in_a_denial",
    "may_be_last",
    "genitive",
    "slot",
    "date_or_name",
    "cross_reference",
    "instruction",
    "formerly",
    "now",
    "trend",
    "since",
    "in_the",
    "baker",
    "further",
    "clerical",
    "femur",
    "tibia",
    "eminence",
    "fibula",
    "patella",
]


@cache
def context_words(kind: Kind) -> re.Pattern[str]:
    """Matches any of the words or phrases of one kind."""
    choices = [fold(phrase).text for phrase in _word_lists()[kind]]
    # Looking at the first letter before any of the choices makes a search several times quicker.
    starts = "".join(sorted({choice[0] for choice in choices})).replace("#", r"\d").replace("*", r"\w")
    pattern = "|".join(choices).replace("*", r"\w*").replace(" ", r"\W+").replace("#", r"\d+")
    return re.compile(rf"\b(?=[{starts}])(?:{pattern})\b")


@cache
def _word_lists() -> dict[Kind, list[str]]:
    return read_toml(CONTEXT_WORDS, RootModel[dict[Kind, list[str]]], "word list").root
