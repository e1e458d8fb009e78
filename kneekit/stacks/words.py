"""Descriptions as plain words, so that a pattern can ask for a whole word."""

import re
import unicodedata
from functools import lru_cache

from kneekit.vocabulary import Side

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


KNEE_WORD = any_word(r"knees? rodillas? diz koljen\w* γονατ\w* γονυ \w*knie\w* kn колян\w* колен\w* genoux?")
SIDE_WORDS = {
    Side.LEFT: any_word(
        r"left lt izq\w* izd[ao]? sol lijev\w* αριστερ\w* links linke\w* ляв\w* лев[иао]\w* gauche gche"
    ),
    Side.RIGHT: any_word(
        r"right rt derech[ao] dch[ao] sagh desn\w* δεξι\w* rechts rechte\w* дясн\w* десн\w* десен droite? drt"
    ),
}
_PLACE = re.compile(
    "|".join(pattern.pattern for pattern in (KNEE_WORD, *SIDE_WORDS.values(), any_word("l r li re der")))
)


def without_place(words: str) -> str:
    """Plain words without those for the knee and its side, which sites add to either end of a scanner's own name."""
    return " ".join(_PLACE.sub("", words).split())
