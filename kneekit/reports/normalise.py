"""Folding text so that case, accents, Unicode form and common damage make no difference, with a way back."""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from ftfy import fix_encoding
from ftfy.chardata import UTF8_DETECTOR_RE

# A unit is what folds as one: an entity, a tag, a placeholder, a line end, mis-decoded UTF-8, or any one character.
_MARKUP = r"&(?:amp;){0,3}#?\w{1,10};|</?(?:br|p|b|i|u|div|span|strong|em|li|ul) ?/?>|\[[a-z_]{4,20}\]|\r\n"
_SPECIAL = re.compile(rf"((?i:{_MARKUP})|(?x:{UTF8_DETECTOR_RE.pattern}))")
_LINE_TAGS = re.compile(r"</?(?:br|p|div|li)", re.IGNORECASE)
_UNFOLDED = str.maketrans(
    {"ı": "i", "đ": "d", "ð": "d", "ł": "l", "ø": "o", "œ": "oe", "æ": "ae", "∆": "δ", "×": "x", "º": "°", "≥": ">"}
    | {"≤": "<", "\t": " "}
    | dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n")
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("•·▪●◦■►→", "*")
)
# Letters that look alike in either case, column by column. A dot marks a script that has no such letter.
_LOOK_ALIKES = ("abcehikmnoptxyzvu", "αβ.εηικμνορτχυζνυ", "авсен.км.ортху..и")
_SCRIPT_LETTERS = (re.compile("[a-z]"), re.compile("[α-ω]"), re.compile("[а-џ]"))
_INTO_SCRIPT = [
    {
        ord(old): new
        for row in _LOOK_ALIKES[::-1]
        for old, new in zip(row[::-1], into[::-1], strict=True)
        if "." not in old + new
    }
    for into in _LOOK_ALIKES
]


@dataclass(frozen=True)
class Folded:
    """Folded text, and the map from its offsets to those of the original."""

    text: str
    _units: list[str]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """The span of the original text that folded into ``text[start:end]``, trailing accents included."""
        folded, original = self._offsets
        last = bisect_right(folded, folded[bisect_left(folded, end)]) - 1
        return original[bisect_right(folded, start) - 1], original[last]

    @cached_property
    def _offsets(self) -> tuple[list[int], list[int]]:
        folded = accumulate(map(len, map(_fold_unit, self._units)), initial=0)
        return list(folded), list(accumulate(map(len, self._units), initial=0))


def fold(text: str) -> Folded:
    """Lower case without accents, with entities decoded, placeholders blanked and every line end a newline."""
    units: list[str] = []
    done = 0
    for match in _SPECIAL.finditer(text):
        units += text[done : match.start()]
        units += [match[0]] if _is_damage(match[0]) else match[0]
        done = match.end()
    units += text[done:]
    return Folded("".join(map(_fold_unit, units)), units)


def _is_damage(unit: str) -> bool:
    return unit.isascii() or fix_encoding(unit) != unit


@lru_cache(maxsize=8192)
def _fold_unit(unit: str) -> str:
    if len(unit) > 1:
        if unit[0] in "<[\r":
            return "\n" if unit[0] == "\r" or _LINE_TAGS.match(unit) else " "
        unit = html.unescape(re.sub("^&(amp;)+(?=.)", "&", unit.lower())) if unit[0] == "&" else fix_encoding(unit)
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", unit.translate(_UNFOLDED)).casefold())
    return "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf")).translate(_UNFOLDED)


def in_one_script(word: str) -> list[str]:
    """The ways to spell a folded word in one script, by changing look-alike letters; the fewest changes first."""
    counts = [len(letters.findall(word)) for letters in _SCRIPT_LETTERS]
    if sum(map(bool, counts)) < 2:
        return [word]
    scripts = sorted((at for at, count in enumerate(counts) if count), key=lambda at: -counts[at])
    return [word.translate(_INTO_SCRIPT[at]) for at in scripts]
