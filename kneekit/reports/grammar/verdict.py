"""A report that only says that all is well, and names no structure: "No abnormality", "Unauffälliger Befund"."""

from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.tags import LESIONS, NEGATORS, SITES, Tag
from kneekit.reports.text.sections import Sentence

_DENIALS = NEGATORS | {Tag.WITHOUT}
_ANY_DISEASE = frozenset({Tag.ABNORMAL, Tag.LESION})
_FRAME = frozenset({Tag.KNEE, Tag.LEFT, Tag.RIGHT, Tag.PAIR, Tag.FINDINGS, Tag.CONCLUSION, Tag.SEEN, Tag.COMMA})
_IN_A_VERDICT = _FRAME | _DENIALS | _ANY_DISEASE | {Tag.NORMAL, Tag.NONE, Tag.LARGE}  # "large" is also "significant"


def normal_verdict(sentences: list[Sentence], text: str, unknown: list[tuple[int, int]]) -> tuple[int, int] | None:
    """The span of the verdict, or None if there is none, or if it could be about something else than the knee.

    ``text`` is the folded report, and ``unknown`` the spans of the words in it that the lexicon lacks.
    """
    verdict, start = None, 0
    strangers = [first for first, end in unknown if not context_words("examination").fullmatch(text[first:end])]
    for sentence in sentences:
        opens, start = start, sentence.end.end
        if sentence.aside:
            continue
        if verdict is None and any(opens <= first < start for first in strangers):
            return None  # "Chest radiograph: normal"
        if _says_all_is_well(sentence, text):
            verdict = verdict or (sentence.terms[0].start, sentence.terms[-1].end)
        elif sentence.tags & (LESIONS | SITES - {Tag.KNEE}):
            return None
    return verdict


def _says_all_is_well(sentence: Sentence, text: str) -> bool:
    tags = sentence.tags
    if sentence.end.tag is Tag.QUESTION or not tags <= _IN_A_VERDICT:
        return False
    if tags.isdisjoint(_DENIALS):
        words = text[sentence.terms[0].start : sentence.end.start] if sentence.terms else ""
        return Tag.NORMAL in tags or context_words("negative").search(words) is not None
    diseases = [text[term.start : term.end] for term in sentence.terms if term.tag in _ANY_DISEASE]
    return any(not context_words("change").fullmatch(word) for word in diseases)
