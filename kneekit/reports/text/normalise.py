"""Folding text so that case, accents, Unicode form and common damage make no difference, with a way back."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter

from ftfy import fix_encoding
from ftfy.chardata import UTF8_DETECTOR_RE

PLACEHOLDER = "§"  # stands for text that was taken out, as in "[DATE]"
WORD = re.compile(r"[^\W\d_]+")  # a run of letters, in any script

# A unit is what folds as one: an entity, a tag, a placeholder, a line end, mis-decoded UTF-8, or any one character.
_BLOCK_TAGS = "br|p|div|li|ul|ol|dl|dt|tr|table|h[1-6]|hr|pre|section|article|header|footer|blockquote|caption|center"
_INLINE_TAGS = r"b|i|u|a|span|strong|em|font|sub|sup|small|big|mark|abbr|code|tt|ins|label|wbr|nobr|\w{1,4}:\w{1,20}"
_OTHER_TAGS = r"td|th|dd|tbody|thead|tfoot|colgroup|col|html|body|main|meta|link|img"
_ATTRIBUTES = r"(?:\s+[a-z][\w:-]{0,30}(?:=(?:\"[^\"<]*+\"|'[^'<]*+'|[^\s<>]++)))*+(?:\s+nowrap)?\s*/?"
_TAG = rf"</?(?:{_BLOCK_TAGS}|{_INLINE_TAGS}|{_OTHER_TAGS}){_ATTRIBUTES}>"
_NEXT_CELL = rf"</t[dh]>\s*<t[dh]{_ATTRIBUTES}>"
# What a browser does not show, or shows as struck out. None runs past the start of another, which keeps time linear.
_UNSHOWN = "|".join(
    [r"<!--(?:(?!<!--|-->)[\s\S])*+-->", r"<[!?](?:doctype|xml)[^<>]*+>"]
    + [
        rf"<{name}{_ATTRIBUTES}>(?:(?!</?{name}\b)[\s\S])*+</{name}>"
        for name in ("head", "style", "script", "del", "s", "strike")
    ]
)
_ESCAPED_LETTER = r"\\u[0-9a-f]{4}"  # as JSON leaves it
_HL7_LINE_END = r"\\\.(?:br|sp ?\d?|ce)\\|\\x0d\\\\x0a\\|\\x(?:0d0a|0d|0a)\\|\\[frs]\\"
_LINE_END = rf"\r\n|\\r\\n|{_HL7_LINE_END}|\\n|\\par\b|_x000d_\r?\n?"  # as HL7, JSON, RTF and Excel leave them
_MARKUP = (
    rf"&(?:amp;){{0,3}}#?\w{{1,10}};|{_UNSHOWN}|{_NEXT_CELL}|{_TAG}|{_ESCAPED_LETTER}|\[[a-z_]{{4,20}}\]|{_LINE_END}"
)
TERMINAL_ESCAPE = r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b]{0,200}(?:\x07|\x1b\\))"
_MISREAD = "ÂÃÄÅÎÏÐÑâ"  # how Latin, Greek and Cyrillic letters and punctuation start when UTF-8 is read as Western
_SPECIAL_START = re.compile(rf"[&<\[\\_\r\x1b{_MISREAD}]")
_SPECIAL = re.compile(
    rf"(?={_SPECIAL_START.pattern})(?:(?i:{_MARKUP}|{TERMINAL_ESCAPE})|(?x:{UTF8_DETECTOR_RE.pattern}))"
)
_OUR_LETTERS = re.compile("[À-žΆ-ώЀ-џ]")
_UNEVEN = "\0"
_WHAT_MARKUP_LEAVES = [
    (re.compile(pattern, re.IGNORECASE), left)
    for pattern, left in (
        (r"\[", PLACEHOLDER),
        (_NEXT_CELL, " | "),
        (rf"</?(?:{_BLOCK_TAGS})\b|[\\_\r]", "\n"),
        (rf"</?(?:{_INLINE_TAGS})\b|\x1b\[[0-9;]*m", ""),  # these may stand inside a word
        (r"[<\x1b]", " "),
    )
]
_UNFOLDED = str.maketrans(
    {"ı": "i", "đ": "d", "ð": "d", "ł": "l", "ø": "o", "œ": "oe", "æ": "ae", "∆": "δ", "×": "x", "º": "°", "≥": ">"}
    | {"≤": "<", "\t": " "}
    | dict.fromkeys("\r\v\x85\u2028\u2029", "\n")
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("•·▪◦►→", "*")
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
    _uneven: list[tuple[int, int, int, int]]
    """For each unit that did not fold one character to one: its span here, and then its span in the original."""

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """The span of the original text that folded into ``text[start:end]``, trailing accents included."""
        if not self._uneven:
            return start, end
        return self._original(start, closing=False), self._original(end, closing=True)

    def _original(self, offset: int, *, closing: bool) -> int:
        passed = bisect_right(self._uneven, offset, key=itemgetter(1))
        if passed < len(self._uneven) and self._uneven[passed][0] < offset:
            return self._uneven[passed][3 if closing else 2]  # inside a unit, so take the whole of it
        return offset + (self._uneven[passed - 1][3] - self._uneven[passed - 1][1] if passed else 0)


class _EvenFolds(dict[int, int]):
    """A table for ``str.translate`` that fills itself, and marks each character that does not fold to one."""

    def __missing__(self, code: int) -> int:
        folded = _fold_unit(chr(code))
        return self.setdefault(code, ord(folded if len(folded) == 1 else _UNEVEN))


_EVEN_FOLDS = _EvenFolds()


def fold(text: str) -> Folded:
    """Lower case without accents, with markup decoded and placeholders marked. Lines end in newlines or form feeds."""
    even = text.translate(_EVEN_FOLDS)
    spans = [match.span() for match in _special_units(text) if _is_damage(match[0])]
    if _UNEVEN in even:
        spans += [match.span() for match in re.finditer(_UNEVEN, even)]
    if not spans:
        return Folded(even, [])
    pieces, uneven = [], []
    done = length = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            piece = _fold_unit(text[start:end])
            pieces += [even[done:start], piece]
            length += start - done
            uneven.append((length, length + len(piece), start, end))
            done, length = end, length + len(piece)
    return Folded("".join(pieces) + even[done:], uneven)


def _special_units(text: str) -> Iterator[re.Match[str]]:
    """As ``_SPECIAL.finditer`` finds them, but quicker, since it only tries where one can start."""
    end = 0
    for start in _SPECIAL_START.finditer(text):
        unit = _SPECIAL.match(text, start.start()) if start.start() >= end else None
        if unit is not None:
            end = unit.end()
            yield unit


def mend_misread(text: str) -> str:
    """The text with the mis-decoded UTF-8 that :func:`fold` mends put right."""
    if not any(letter in text for letter in _MISREAD):
        return text
    return _SPECIAL.sub(lambda unit: unit[0] if unit[0][0].isascii() else _mended(unit[0]), text)


def as_utf8(text: str, code_page: str) -> str | None:
    """What the text was, if it is the UTF-8 of letters in our alphabets that has been read in this code page."""
    try:
        meant = text.encode(code_page).decode()
    except UnicodeError:
        return None
    return meant if _OUR_LETTERS.search(meant) else None


@lru_cache(maxsize=8192)
def _mended(unit: str) -> str:
    """ftfy alone leaves a short unit, such as the Turkish "ÅŸ", for want of evidence."""
    meant = as_utf8(unit, "sloppy-windows-1252") or as_utf8(unit, "latin-1")
    return _mended(meant) if meant else fix_encoding(unit)


def _is_damage(unit: str) -> bool:
    return unit[0].isascii() or _mended(unit) != unit


@lru_cache(maxsize=8192)
def _fold_unit(unit: str) -> str:
    if re.fullmatch(_ESCAPED_LETTER, unit, re.IGNORECASE):
        unit = chr(int(unit[2:], 16))
    if len(unit) > 1:
        for markup, left in _WHAT_MARKUP_LEAVES:
            if markup.match(unit):
                return left
        unit = html.unescape(re.sub("^&(amp;)+(?=.)", "&", unit.lower())) if unit[0] == "&" else _mended(unit)
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", unit.translate(_UNFOLDED)).casefold())
    return "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf")).translate(_UNFOLDED)


def in_one_script(word: str) -> list[str]:
    """The ways to spell a folded word in one script, by changing look-alike letters; the fewest changes first."""
    counts = [] if word.isascii() else [len(letters.findall(word)) for letters in _SCRIPT_LETTERS]
    if sum(map(bool, counts)) < 2:
        return [word]
    scripts = sorted((at for at, count in enumerate(counts) if count), key=lambda at: -counts[at])
    return [word.translate(_INTO_SCRIPT[at]) for at in scripts]
