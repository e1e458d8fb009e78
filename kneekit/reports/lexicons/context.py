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
    "placeholder", "examination", "change", "negative", "no_side", "comparison", "elsewhere", "afterwards"
]


@cache
def context_words(kind: Kind) -> re.Pattern[str]:
    """Matches any of the words or phrases of one kind."""
    phrases = read_toml(CONTEXT_WORDS, RootModel[dict[Kind, list[str]]], "word list").root[kind]
    choices = [fold(phrase).text.replace("*", r"\w*").replace(" ", r"\W+") for phrase in phrases]
    return re.compile(rf"\b(?:{'|'.join(choices)})\b")
