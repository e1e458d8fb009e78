"""Descriptions as plain words, so that a pattern can ask for a whole word."""

import re
import unicodedata
from functools import lru_cache

_TURKISH = str.maketrans({"ğ": "gh", "Ğ": "gh", "ı": "i"})  # Turkish sağ, right, must not become sag(ittal)


@lru_cache(maxsize=1024)
def plain_words(text: str) -> str:
    """Lower case without accents, with every separator a space: an underscore would hide ``we`` in ``de3d_we_tra``."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFC", text).translate(_TURKISH))
    letters = "".join(char for char in decomposed if not unicodedata.combining(char)).casefold()
    return re.sub(r"[\W_]+", " ", letters).strip()


def any_word(alternatives: str) -> re.Pattern[str]:
    """A pattern for whole words, from alternatives that are separated by white space; ``_`` is a space within one."""
    return re.compile(rf"\b(?:{'|'.join(alternatives.split()).replace('_', ' ')})\b")
