"""The words in ``word_lists/context.toml`` and ``descriptions.toml``, as patterns over folded text."""

import re
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import RootModel

from kneekit.reports.datafiles import read_toml
from kneekit.reports.text.normalise import fold

WORD_LISTS = [Path(__file__).parent / "word_lists" / name for name in ("context.toml", "descriptions.toml")]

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
    "line",
    "dark",
    "crossing",
    "emerging",
    "harmless_line",
    "piece",
    "moved",
    "astray",
    "in_two",
    "short_of",
    "slack",
    "unattached",
    "fibres",
    "arriving",
    "falls_short",
    "its_place",
    "debris",
    "sunken",
    "step",
    "joint_space",
    "obliterated",
    "coating",
    "part",
    "front",
    "back",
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
    files = [read_toml(path, RootModel[dict[Kind, list[str]]], "word list").root for path in WORD_LISTS]
    return {kind: words for file in files for kind, words in file.items()}
