"""Reading one report, or many."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from kneekit.findings import State
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.errors import ReportCode, ReportError, ReportTooLongError
from kneekit.reports.grammar import parse
from kneekit.reports.knees import named_knees
from kneekit.reports.lexicon import Lexicon, load_lexicon
from kneekit.reports.normalise import Folded, fold
from kneekit.reports.readings import Mention, ReportReading, combine, either_knee
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.reports.sections import Sentence, find_sentences
from kneekit.reports.tagging import Tagged, tag
from kneekit.reports.tags import PREDICATES, SITES
from kneekit.reports.unwrap import restore_line_ends, unwrap
from kneekit.vocabulary import Side

MAX_REPORT_CHARACTERS = 100_000  # twenty times the longest report in the competition's data
UNREAD_SHARE = 0.08  # of a report's words. Such words are a fifth of their own language, and a rare accident in ours

_SIDES = frozenset(Side)


@dataclass(frozen=True)
class Analysis:
    """A report after the steps that do not depend on the score table."""

    folded: Folded
    tagged: Tagged
    sentences: list[Sentence]

    @property
    def lost_letters(self) -> int:
        return self.folded.text.count("\N{REPLACEMENT CHARACTER}")

    @property
    def in_unknown_language(self) -> bool:
        if self.tagged.unread_words >= max(UNREAD_SHARE * self.tagged.words, 1):
            return True
        known = any(
            sentence.section or sentence.tags & SITES or sentence.tags & PREDICATES for sentence in self.sentences
        )
        return not known and len(self.tagged.unknown) > self.tagged.words / 2


def analyse(text: str, lexicon: Lexicon) -> Analysis:
    """Fold, unwrap, tag and segment. Raises ReportError for what is no text, or is over the limit."""
    if not isinstance(text, str):
        raise ReportError(f"The report is of the type {type(text).__name__}. Give its text, or '' if it has none.")
    if len(text) > MAX_REPORT_CHARACTERS:
        raise ReportTooLongError(
            f"The report has {len(text):,} characters, over the limit of {MAX_REPORT_CHARACTERS:,}. "
            "Check that it is one report, and shorten it."
        )
    if not isinstance(lexicon, Lexicon):
        raise ReportError(f"lexicon: is of the type {type(lexicon).__name__}. Give what load_lexicon returns.")
    folded = fold(text)
    unwrapped = unwrap(folded.text, lexicon)
    tagged = tag(unwrapped, lexicon)
    return Analysis(folded, tagged, find_sentences(restore_line_ends(unwrapped, tagged.terms, lexicon)))


def read_report(
    text: str, side: Side = Side.UNKNOWN, *, lexicon: Lexicon | None = None, scores: ScoreTable | None = None
) -> ReportReading:
    """Read the twelve findings from a report, with the evidence for each.

    ``side`` is the knee that was scanned, and picks its half of a report on two knees.
    A report of over ``MAX_REPORT_CHARACTERS`` raises :class:`ReportError`.
    """
    return interpret(analyse(text, lexicon or load_lexicon()), side, scores or load_scores())


def interpret(analysis: Analysis, side: Side, scores: ScoreTable) -> ReportReading:
    """The steps that depend on the score table and on the side scanned."""
    if not isinstance(scores, ScoreTable):
        raise ReportError(f"scores: is of the type {type(scores).__name__}. Give what load_scores returns.")
    if not isinstance(side, str) or side not in _SIDES:
        raise ReportError(f"The side is {side!r}. Give one of {', '.join(Side)}.")
    side, notices = Side(side), []
    if analysis.lost_letters:
        detail = f"a wrong encoding has destroyed {analysis.lost_letters} of its letters; export it again"
        notices.append(Notice(ReportCode.GARBLED, detail))
    if not analysis.tagged.words:
        return _silent(scores, *notices, Notice(ReportCode.EMPTY, "the report has no words"))
    if analysis.in_unknown_language:
        return _silent(scores, *notices, Notice(ReportCode.UNKNOWN_LANGUAGE, "no lexicon covers the report's language"))
    sides = named_knees(analysis.sentences)
    mentions = _mentions(analysis, scores, two_knees=len(sides) > 1)
    if len(sides) > 1:
        halves = {
            knee: combine([pair for pair in mentions if pair[0].knee in (knee, Side.UNKNOWN)], scores) for knee in sides
        }
        findings = halves.get(side) or either_knee(halves[Side.LEFT], halves[Side.RIGHT], scores)
        outcome = f"its {side.name.lower()} half was read" if side in halves else "the side scanned is unknown"
        notices.append(Notice(ReportCode.TWO_KNEES, f"the report describes two knees, and {outcome}"))
    else:
        findings = combine(mentions, scores)
        if sides and side not in (*sides, Side.UNKNOWN):
            detail = f"the {side.name.lower()} knee was scanned, but the report describes the other"
            notices.append(Notice(ReportCode.OTHER_KNEE, detail))
    if not mentions:
        notices.append(Notice(ReportCode.NOTHING_READ, "the report addresses none of the twelve findings"))
    return ReportReading(findings, sides, tuple(notices))


def _silent(scores: ScoreTable, *notices: Notice) -> ReportReading:
    return ReportReading(combine([], scores), notices=notices)


def _mentions(analysis: Analysis, scores: ScoreTable, *, two_knees: bool) -> list[tuple[Mention, list[str]]]:
    mentions = []
    for claim in parse(analysis.sentences, scores.tested_features):
        rule = scores.rule_for(claim.finding, claim.features, claim.size_mm)
        if rule is None:
            continue
        state, score, name = rule.state, rule.score, rule.name
        if claim.phrase.hedged and state is State.PRESENT:
            state, score, name = State.UNCERTAIN, min(score, scores.hedged), f"{name}, hedged"
        span = analysis.folded.original_span(*claim.span)
        knee = claim.phrase.knee if two_knees else Side.UNKNOWN
        mentions.append((Mention(claim.finding, state, score, span, name, knee), rule.yields_to))
    return mentions


def read_reports(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None = None,
    *,
    lexicon: Lexicon | None = None,
    scores: ScoreTable | None = None,
    progress: Progress = no_progress,
) -> dict[str, ReportReading]:
    """Read reports by study. Each notice names its study, and a report over the limit is silent with a notice."""

    @cache  # templates make many reports identical
    def read_once(text: str, side: Side) -> ReportReading:
        try:
            return read_report(text, side, lexicon=lexicon, scores=scores)
        except ReportTooLongError as error:
            return _silent(scores or load_scores(), Notice(ReportCode.TOO_LONG, str(error)))

    readings = {}
    with _cycle_collector_paused():
        for done, (study, text) in enumerate(reports.items(), 1):
            try:
                reading = read_once(text, Side.UNKNOWN if sides is None else sides.get(study, Side.UNKNOWN))
            except ReportError as error:
                raise ReportError(f"{study}: {error}") from None
            notices = tuple(replace(notice, where=study) for notice in reading.notices)
            readings[study] = ReportReading(reading.findings, reading.sides, notices)
            progress("Reading reports", done, len(reports))
    return readings


@contextmanager
def _cycle_collector_paused() -> Iterator[None]:
    """Reading makes no reference cycles, and looking for them among the growing results is a waste."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def described_sides(text: str, *, lexicon: Lexicon | None = None) -> frozenset[Side]:
    """The knees that a report describes: none, one or both. A report over the limit describes none."""
    try:
        return named_knees(analyse(text, lexicon or load_lexicon()).sentences)
    except ReportTooLongError:
        return frozenset()
