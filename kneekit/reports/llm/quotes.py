"""Finding a model's quotation in the report. The words must be there; case, accents and line breaks may differ."""

import re
from collections.abc import Iterator

from kneekit.reports.text.normalise import WORD, fold, in_one_script

MIN_QUOTE_CHARACTERS = 3  # anything shorter is found in any report
MAX_ELIDED_CHARACTERS = 200  # enough for "No ... Baker cyst" out of a list, too few to splice distant passages
MAX_ELISIONS = 3

_ELISION = re.compile(r"\.{3,}")
_LOOSE_ENDS = " \n.,;:\"'«»*-()[]"
_STRAIGHT_QUOTES = str.maketrans("‘’ʼ`“”„", "''''\"\"\"")


class QuoteFinder:
    """Built once for a report, and asked once for each finding."""

    def __init__(self, report: str) -> None:
        self._folded = fold(report)
        self._text = _comparable(self._folded.text)
        self._places = [place for place, character in enumerate(self._text) if not character.isspace()]
        self._squeezed = "".join(self._text.split())

    def find(self, quote: str) -> tuple[int, int] | None:
        """Where the quotation stands in the report as it was given, or None."""
        parts = _ELISION.split(_comparable(fold(quote).text))
        pieces = [piece for part in parts if (piece := "".join(part.strip(_LOOSE_ENDS).split()))]
        if sum(map(str.isalnum, "".join(pieces))) < MIN_QUOTE_CHARACTERS or len(pieces) > MAX_ELISIONS + 1:
            return None
        first, *rest = pieces
        for start in self._occurrences(first, 0, len(self._squeezed)):
            if (end := self._end_of(rest, start + len(first))) is not None:
                return self._folded.original_span(self._places[start], self._places[end - 1] + 1)
        return None

    def _end_of(self, pieces: list[str], end: int) -> int | None:
        for piece in pieces:
            start = next(self._occurrences(piece, end, end + MAX_ELIDED_CHARACTERS + len(piece)), None)
            if start is None:
                return None
            end = start + len(piece)
        return end

    def _occurrences(self, piece: str, start: int, end: int) -> Iterator[int]:
        """Whole words only: "stable" is not in "unstable", nor "izlenme" in "izlenmemektedir"."""
        while (start := self._squeezed.find(piece, start, end)) >= 0:
            first, last = self._places[start], self._places[start + len(piece) - 1]
            if not self._splits_a_word(first) and not self._splits_a_word(last + 1):
                yield start
            start += 1

    def _splits_a_word(self, place: int) -> bool:
        """Scripts without case, such as Chinese, do not mark where words end."""
        pair = self._text[max(place - 1, 0) : place + 1]
        return len(pair) == 2 and (pair.isdigit() or all(map(str.islower, pair)))


def _comparable(folded: str) -> str:
    """Of the same length. Models mend look-alike letters and straighten quotation marks as they copy."""
    return WORD.sub(lambda word: in_one_script(word[0])[0], folded.translate(_STRAIGHT_QUOTES))
