"""Finding the reports that an export has cut at a field's length, and keeping their silence from passing for a label.

One report cannot show that it was cut. A table can: many reports then have the same length, and end in mid-sentence.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kneekit.findings import State
from kneekit.notices import Code, Notice
from kneekit.reports.readings import ReportReading
from kneekit.reports.text.encodings import is_unclosed_rtf, plain_text

FIELD_LIMITS = frozenset({250, 254, 255, 256, 500, 512, 1000, 1024, 2000, 2048, 4000, 4096, 8000, 32000, 32767, 65535})
"""Those of common databases, spreadsheets and statistics programs."""
SHORTEST_LIMIT = 60  # shorter texts often have equal lengths, and no stop
SLACK = 3  # under the limit: a stripped space, half a character or an ellipsis has gone
NEIGHBOURHOOD = 50  # lengths on either side, which tell how many reports would have one length by chance
ABOVE_CHANCE = 4  # times
FEWEST_AT_A_FIELD_LIMIT = 2
FEWEST_AT_ANY_LENGTH = 5
ENDING_CHARACTERS = 12

_MEASURES: tuple[tuple[str, Callable[[str], int]], ...] = (
    ("characters", len),
    ("bytes", lambda text: len(text.encode(errors="replace"))),
    ("characters", lambda text: len(text) + text.count("\n")),  # if each line end was two at the time
)
_LAST_IN_A_WHOLE_REPORT = tuple('.!?)]}>"”»')
_TRACES_OF_A_CUT = re.compile(r"(?:\.\.\.|…|\ufffd)$")
_SENTENCE_END = re.compile(r"[.!?](?=\s|$|</?[a-zA-Z])")


@dataclass(frozen=True)
class Cut:
    detail: str
    whole_sentences: str
    """The report without the sentence that the cut broke, which may have lost its "not"."""


def find_cuts(*columns: Mapping[str, str]) -> dict[str, Cut]:
    """The cut reports by study. A report may come in several columns, each of which has its own limit."""
    details = [_cut_texts(list(dict.fromkeys(column.values()))) for column in columns]
    cuts = {}
    for study in columns[0]:
        parts = [(column[study], found.get(column[study])) for column, found in zip(columns, details, strict=True)]
        detail = next((detail for _, detail in parts if detail), None)
        if detail is not None:
            texts = [_whole_sentences(text) if is_cut else text for text, is_cut in parts]
            cuts[study] = Cut(detail, "\n\n".join(filter(None, texts)))
    return cuts


def plain_reports(reports: Mapping[str, str], cuts: Mapping[str, Cut]) -> dict[str, str]:
    """The reports as every reader gets them: without markup, and without a sentence that the export has broken."""
    return {
        study: plain_text(cuts[study].whole_sentences if study in cuts else text) for study, text in reports.items()
    }


def with_cuts_marked(readings: Mapping[str, ReportReading], cuts: Mapping[str, Cut]) -> dict[str, ReportReading]:
    """A cut report's reading has a notice, and lacks the findings on which what is left of it is silent."""
    marked = dict(readings)
    for study, cut in cuts.items():
        reading = readings[study]
        notices = [notice for notice in reading.notices if notice.code != Code.EMPTY_REPORT]
        stated = {name: finding for name, finding in reading.items() if finding.state is not State.SILENT}
        marked[study] = replace(
            reading, findings=stated, notices=(Notice(Code.CUT_REPORT, cut.detail, study), *notices)
        )
    return marked


def _whole_sentences(report: str) -> str:
    """Up to the last stop or, in a list without stops, the last line end."""
    text = _bare(plain_text(report))
    stop = max((match.end() for match in _SENTENCE_END.finditer(text)), default=0)
    return text[: stop or max(text.rfind("\n"), 0)]


def _bare(text: str) -> str:
    return _TRACES_OF_A_CUT.sub("", text.rstrip(" \t\r\n\0")).rstrip()


def _cut_texts(texts: Sequence[str]) -> dict[str, str]:
    """Of these distinct texts, the ones that were cut, each with what to tell the user."""
    advice = "what it does not state is left blank. Export it again in full"
    found = {text: f"its RTF breaks off; {advice}" for text in texts if is_unclosed_rtf(text)}
    bare = {text: _bare(text) for text in texts}
    unfinished = {text for text in texts if bare[text] and not bare[text].endswith(_LAST_IN_A_WHOLE_REPORT)}
    for unit, measure in _MEASURES if unfinished else ():
        by_length: defaultdict[int, list[str]] = defaultdict(list)
        for text in texts:
            by_length[measure(bare[text])].append(text)
        for limit in _limits(by_length, unfinished, measure):
            # A cut may fall just after a stop. Where longer reports exist, a whole one is likelier to be that long.
            fills_the_field = limit - 1 if limit >= max(by_length) else limit
            for length in range(limit - SLACK, limit + 1):
                for text in by_length.get(length, ()):
                    if text in unfinished or length >= fills_the_field:
                        found.setdefault(text, f"the export has cut it at {limit:,} {unit}; {advice}")
    return found


def _limits(by_length: Mapping[int, list[str]], unfinished: set[str], measure: Callable[[str], int]) -> Iterator[int]:
    """The lengths at which far more reports end in mid-sentence than chance would put there.

    A limit under the longest report is that of one site among several.
    """

    def unfinished_between(shortest: int, longest: int) -> list[str]:
        return [text for at in range(shortest, longest + 1) for text in by_length.get(at, ()) if text in unfinished]

    longest = max(by_length)
    finished = sum(len(texts) for length, texts in by_length.items() if length) - len(unfinished)
    piles = {length for length, texts in by_length.items() if len(texts) >= FEWEST_AT_ANY_LENGTH and length % 50 == 0}
    for limit in sorted(FIELD_LIMITS | piles | {longest}):
        pile = unfinished_between(limit - SLACK, limit)
        if limit < SHORTEST_LIMIT or not pile:
            continue
        is_longest = limit >= longest
        nearby = len(unfinished_between(limit - SLACK - NEIGHBOURHOOD, limit + NEIGHBOURHOOD)) - len(pile)
        by_chance = int(ABOVE_CHANCE * nearby * (SLACK + 1) / (NEIGHBOURHOOD * (1 if is_longest else 2)))
        is_exact = any(limit in (measure(text), measure(_bare(text))) for text in pile)
        if is_longest and is_exact and limit in FIELD_LIMITS:
            others_have_stops = len(unfinished) - len(pile) <= finished
            if len(pile) >= FEWEST_AT_A_FIELD_LIMIT + by_chance or others_have_stops:
                yield limit
        elif is_exact and _endings(pile) >= FEWEST_AT_ANY_LENGTH + by_chance:
            yield limit


def _endings(texts: Sequence[str]) -> int:
    """How many different ones. Reports from one template have the same length too, but end alike or in a number."""
    return len({re.sub(r"\d", "", _bare(text)[-ENDING_CHARACTERS:]) for text in texts})
