"""What the lexicon lacks: the language of a report, for statistics only, and its unmatched words near knee anatomy."""

from bisect import bisect_left
from collections.abc import Collection

from kneekit.reports.lexicons.tags import SITES, Tag
from kneekit.reports.reader import Analysis

NEAR_CHARACTERS = 40  # about five words

_ANATOMY = SITES - {Tag.OTHER, Tag.KNEE}


def language_of(text: str, among: Collection[str] | None = None) -> str:
    """The likeliest language, from those given if the identifier knows any. Reading never depends on it."""
    import py3langid  # its model takes most of a second to load

    ranked: list[str] = [language for language, _ in py3langid.rank(text.lower().encode(errors="ignore"))]
    return next((language for language in ranked if among is None or language in among), ranked[0])


def unmatched_near_anatomy(analysis: Analysis) -> list[tuple[int, int]]:
    """Spans, in the original text, of the unknown words that stand near a target structure in the same sentence."""
    unknown = analysis.tagged.unknown
    near: set[tuple[int, int]] = set()
    opened = 0
    for sentence in analysis.sentences:
        for term in sentence.terms:
            if term.tag in _ANATOMY and not sentence.aside:
                first = bisect_left(unknown, (max(opened, term.start - NEAR_CHARACTERS), 0))
                after = bisect_left(unknown, (min(sentence.end.start, term.end + NEAR_CHARACTERS), 0))
                near.update(unknown[first:after])
        opened = sentence.end.end
    return [analysis.folded.original_span(*span) for span in sorted(near)]
