"""Where the lexicon is silent, and which words it lacks. It needs no annotations, so it can use every report."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

from kneekit.findings import FINDINGS, State
from kneekit.notices import Code, Notice
from kneekit.progress import Progress
from kneekit.reports.cut_reports import Cut, plain_reports, with_cuts_marked
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.senses import SHARED
from kneekit.reports.lexicons.tags import SITES, Tag
from kneekit.reports.reader import Analysis, analyse, read_reports

NEAR_CHARACTERS = 40  # about five words

_ANATOMY = SITES - {Tag.OTHER, Tag.KNEE}


ALL = "all"
NO_TEXT = "none"
"""The row for reports that are empty or over the length limit."""
GARBLED = "garbled"
CUT = "cut"
"""The rows for reports whose silence is the export's fault, and not the lexicon's."""


@dataclass(frozen=True)
class Coverage:
    silence: pd.DataFrame
    """The share of reports that are silent, with a row a language, the commonest first, then ``all``."""
    reports: dict[str, int]
    """The number of reports in each row."""
    unmatched: dict[str, list[tuple[str, int]]]
    """By language, the commonest unmatched words near knee anatomy, each with the number of reports that have it."""
    notices: list[Notice]

    def as_json(self) -> dict[str, object]:
        return {
            "reports": self.reports,
            "silence": self.silence.to_dict(orient="index"),
            "unmatched": {language: dict(words) for language, words in self.unmatched.items()},
        }


def measure_coverage(
    reports: Mapping[str, str], cuts: Mapping[str, Cut], lexicon: Lexicon, top: int, progress: Progress
) -> Coverage:
    """Silence by language and finding, and the ``top`` unmatched words of each language."""
    reports = plain_reports(reports, cuts)
    readings = read_reports(reports, lexicon=lexicon, progress=progress)
    languages = []
    words: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for done, (study, text) in enumerate(reports.items(), 1):
        codes = {notice.code for notice in readings[study].notices}
        if study in cuts:
            languages.append(CUT)
        elif codes & {Code.EMPTY_REPORT, Code.REPORT_TOO_LONG}:
            languages.append(NO_TEXT)
        elif Code.GARBLED_REPORT in codes:
            languages.append(GARBLED)
        elif Code.UNKNOWN_LANGUAGE in codes:
            languages.append(f"{language_of(text)} (unread)")
        else:
            languages.append(language_of(text, lexicon.languages - {SHARED}))
            spans = unmatched_near_anatomy(analyse(text, lexicon))
            words[languages[-1]].update(sorted({text[start:end].lower() for start, end in spans}))
        progress("Finding unmatched words", done, len(reports))

    silent = pd.DataFrame(
        [[reading[finding].state is State.SILENT for finding in FINDINGS] for reading in readings.values()],
        columns=list(FINDINGS),
    )
    counts = dict(Counter(languages).most_common())
    silence = silent.groupby(pd.Series(languages)).mean().loc[list(counts)]
    silence.loc[ALL] = silent.mean()
    return Coverage(
        silence,
        counts | {ALL: len(reports)},
        {language: words[language].most_common(top) for language in counts if words[language]},
        [notice for reading in with_cuts_marked(readings, cuts).values() for notice in reading.notices],
    )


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
