"""One report, with the evidence and the rule behind each finding."""

from dataclasses import asdict, dataclass, replace
from itertools import groupby

from kneekit.findings import State
from kneekit.reports.cut_reports import Cut, with_cuts_marked
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.reader import analyse, interpret
from kneekit.reports.readings import ReportReading
from kneekit.reports.scores import ScoreTable
from kneekit.vocabulary import Side

_STRONGEST_LAST = (State.ABSENT, State.MINOR, State.UNCERTAIN, State.PRESENT)


@dataclass(frozen=True)
class Explanation:
    text: str
    reading: ReportReading
    terms: list[tuple[str, list[str]]]
    """Each word or phrase that the lexicon matched, with its tags, and each word that it lacks, with none."""

    def passages(self) -> list[tuple[str, State | None]]:
        """The whole text in order, each piece with the strongest state that it is evidence of, or None."""
        marks: list[State | None] = [None] * len(self.text)
        mentions = [mention for reading in self.reading.values() for mention in reading.mentions]
        for mention in sorted(mentions, key=lambda mention: _STRONGEST_LAST.index(mention.state)):
            start, end = mention.span
            marks[start:end] = [mention.state] * (end - start)
        runs = groupby(zip(self.text, marks, strict=True), key=lambda pair: pair[1])
        return [("".join(char for char, _ in run), state) for state, run in runs]

    def as_json(self) -> dict[str, object]:
        findings = {finding: asdict(reading) for finding, reading in self.reading.items()}
        for reading in findings.values():
            if self.reading.unread:
                reading["score"] = None  # JSON has no NaN
            for mention in reading["mentions"]:
                mention["text"] = self.text[slice(*mention["span"])]
        return {
            "findings": findings,
            "sides": sorted(self.reading.sides),
            "terms": [{"text": text, "tags": tags} for text, tags in self.terms],
            "notices": [asdict(notice) for notice in self.reading.notices],
        }


def explain_report(text: str, side: Side, lexicon: Lexicon, scores: ScoreTable) -> Explanation:
    analysis = analyse(text, lexicon)
    text, reading = analysis.text, interpret(analysis, side, scores)
    tags: dict[tuple[int, int], list[str]] = {span: [] for span in analysis.tagged.unknown}
    for term in analysis.tagged.terms:
        if any(map(str.isalnum, analysis.folded.text[term.start : term.end])):
            tags.setdefault((term.start, term.end), []).append(str(term.tag))
    terms = [(text[slice(*analysis.folded.original_span(*span))], tags[span]) for span in sorted(tags)]
    return Explanation(text, reading, terms)


def explain_cut_report(study: str, cut: Cut, side: Side, lexicon: Lexicon, scores: ScoreTable) -> Explanation:
    """Of its whole sentences, and without the findings on which they are silent."""
    explanation = explain_report(cut.whole_sentences, side, lexicon, scores)
    return replace(explanation, reading=with_cuts_marked({study: explanation.reading}, {study: cut})[study])
