"""Reading one report, or many."""

import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

from kneekit.findings import FINDINGS, State
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.collector import cycle_collector_paused
from kneekit.reports.errors import ReportError, ReportTooLongError
from kneekit.reports.grammar.addenda import apply_addenda
from kneekit.reports.grammar.claims import UNSIDED, Claim
from kneekit.reports.grammar.descriptions import name_described_lesions
from kneekit.reports.grammar.knees import Knees, named_knees
from kneekit.reports.grammar.parsing import parse
from kneekit.reports.grammar.placing import mark_distant_oedema, place_unsided
from kneekit.reports.grammar.rewriting import rewrite
from kneekit.reports.grammar.verdict import normal_verdict
from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.lexicon import LONGEST_WORD, Lexicon, load_lexicon
from kneekit.reports.lexicons.tags import PREDICATES, SITES, Tag
from kneekit.reports.readings import Mention, ReportReading, combine, either_knee, unread_report
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.reports.text.damage import garbled_words
from kneekit.reports.text.encodings import plain_text
from kneekit.reports.text.forms import settle_forms
from kneekit.reports.text.normalise import Folded, fold
from kneekit.reports.text.page_breaks import join_page_breaks
from kneekit.reports.text.sections import Sentence, find_sentences
from kneekit.reports.text.tagging import Tagged, tag
from kneekit.reports.text.unwrap import restore_line_ends, unwrap
from kneekit.vocabulary import Side

MAX_REPORT_CHARACTERS = 100_000  # twenty times the longest report in the competition's data
UNREAD_SHARE = 0.08  # of a report's words. Such words are a fifth of their own language, and a rare accident in ours
SOUND_FROM_WORDS = 30  # in so long a report, a lone garbled word away from the findings is no wrong encoding

_SIDES = frozenset(Side)
_AROUND_A_PLACEHOLDER = string.punctuation + string.whitespace
_Mentions: TypeAlias = list[tuple[Mention, list[str]]]
"""Each with the rules that it yields to."""


@dataclass(frozen=True)
class Analysis:
    """A report after the steps that do not depend on the score table."""

    text: str
    """The report without any RTF."""
    folded: Folded
    unwrapped: str
    """The folded text as it was tagged, with its forms and line ends settled."""
    tagged: Tagged
    sentences: list[Sentence]
    garbled_words: int
    """Without a lone one that can do no harm, such as a name."""

    def why_unreadable(self) -> Notice | None:
        if self.garbled_words:
            detail = f"a wrong encoding has destroyed {self.garbled_words} of its words; export it again"
            return Notice(Code.GARBLED_REPORT, detail)
        if not self.tagged.words:
            return Notice(Code.EMPTY_REPORT, "the report has no words")
        if context_words("placeholder").fullmatch(self.folded.text.strip(_AROUND_A_PLACEHOLDER)):
            return Notice(Code.EMPTY_REPORT, "a placeholder stands for the report")
        if self.in_unknown_language:
            return Notice(Code.UNKNOWN_LANGUAGE, "no lexicon covers the report's language")
        return None

    @property
    def in_unknown_language(self) -> bool:
        if self.tagged.unread_words >= max(UNREAD_SHARE * self.tagged.words, 1):
            return True
        return len(self.tagged.unknown) > self.tagged.words / 2 and not any(
            sentence.section or sentence.tags & SITES or sentence.tags & PREDICATES for sentence in self.sentences
        )


def analyse(text: str, lexicon: Lexicon) -> Analysis:
    """Fold, unwrap, tag and segment. Raises ReportError for what is no text, or is over the limit."""
    if not isinstance(text, str):
        raise ReportError(f"The report is of the type {type(text).__name__}. Give its text, or '' if it has none.")
    text = plain_text(text)
    if len(text) > MAX_REPORT_CHARACTERS:
        raise ReportTooLongError(
            f"The report has {len(text):,} characters, over the limit of {MAX_REPORT_CHARACTERS:,}. "
            "Check that it is one report, and shorten it."
        )
    if not isinstance(lexicon, Lexicon):
        raise ReportError(f"lexicon: is of the type {type(lexicon).__name__}. Give what load_lexicon returns.")
    folded = fold(text)

    def original(start: int, end: int) -> str:
        return text[slice(*folded.original_span(start, end))]

    unwrapped = join_page_breaks(unwrap(settle_forms(folded.text, lexicon, original), lexicon), lexicon, original)
    tagged = tag(unwrapped, lexicon)
    sentences = find_sentences(restore_line_ends(unwrapped, tagged.terms, lexicon))
    garbled = garbled_words(text, lexicon)
    if garbled == 1 and tagged.words >= SOUND_FROM_WORDS:
        spans = _finding_spans(sentences, folded)
        garbled = int(any(garbled_words(text[start:end], lexicon) for start, end in spans))
    return Analysis(text, folded, unwrapped, tagged, sentences, garbled)


def _finding_spans(sentences: list[Sentence], folded: Folded) -> Iterator[tuple[int, int]]:
    """Where the sentences on structures and lesions stand in the report, with any word that they end in."""
    start = 0
    for sentence in sentences:
        if not sentence.aside and sentence.tags & (SITES - {Tag.KNEE} | PREDICATES):
            # A question mark that stands for a letter ends the sentence in mid-word.
            rest = LONGEST_WORD if sentence.end.tag is Tag.QUESTION else 0
            yield folded.original_span(start, min(sentence.end.end + rest, len(folded.text)))
        start = sentence.end.start if sentence.end.tag is not Tag.QUESTION else start


def read_report(
    text: str, side: Side = Side.UNKNOWN, *, lexicon: Lexicon | None = None, scores: ScoreTable | None = None
) -> ReportReading:
    """Read the twelve findings from a report, with the evidence for each.

    A report that is empty, garbled, in an unknown language, on the other knee or on none of the findings is
    ``unread``: every finding is silent, with the score NaN and the confidence 0, and a notice says why.

    Args:
        text: The report, in any of the nine languages. One of over ``MAX_REPORT_CHARACTERS`` raises ReportError.
        side: The knee that was scanned: ``"L"``, ``"R"`` or ``"unknown"``. It picks the half of a two-knee report.
        lexicon: From :func:`load_lexicon`. The default is the built-in one.
        scores: From :func:`load_scores`. The default is the built-in one.

    Returns:
        A mapping from each finding to its :class:`Reading`.

    Example:
        >>> read_report("Medial meniscus torn, lateral intact.")["Lateral Meniscus"].state == "absent"
        True
    """
    return interpret(analyse(text, lexicon or load_lexicon()), side, scores or load_scores())


def interpret(analysis: Analysis, side: Side, scores: ScoreTable) -> ReportReading:
    """The steps that depend on the score table and on the side scanned."""
    if not isinstance(scores, ScoreTable):
        raise ReportError(f"scores: is of the type {type(scores).__name__}. Give what load_scores returns.")
    if not isinstance(side, str) or side not in _SIDES:
        raise ReportError(f"The side is {side!r}. Give one of {', '.join(Side)}.")
    side = Side(side)
    why_not = analysis.why_unreadable()
    if why_not is not None:
        return unread_report(why_not)
    knees = named_knees(analysis.sentences, analysis.folded.text)
    sides = knees.described
    if sides and side not in (*sides, Side.UNKNOWN):
        detail = f"the {side.name.lower()} knee was scanned, but the report describes the other"
        return unread_report(Notice(Code.OTHER_KNEE_REPORT, detail), sides)
    mentions = _mentions(analysis, scores, knees, side) or _all_absent(analysis, scores)
    if side is not Side.UNKNOWN:
        mentions = _of_knee(mentions, side)
    if not mentions:
        return unread_report(Notice(Code.NOTHING_READ, "the report addresses none of the twelve findings"), sides)
    if len(sides) < 2:
        return ReportReading(combine(mentions, scores), sides)
    if side is Side.UNKNOWN:
        left, right = (combine(_of_knee(mentions, knee), scores) for knee in (Side.LEFT, Side.RIGHT))
        return ReportReading(either_knee(left, right, scores), sides, (two_knees_notice(side),))
    return ReportReading(combine(mentions, scores), sides, (two_knees_notice(side),))


def two_knees_notice(side: Side) -> Notice:
    outcome = "the side scanned is unknown" if side is Side.UNKNOWN else f"its {side.name.lower()} half was read"
    return Notice(Code.TWO_KNEE_REPORT, f"the report describes two knees, and {outcome}")


def _of_knee(mentions: _Mentions, knee: Side) -> _Mentions:
    return [pair for pair in mentions if pair[0].knee in (knee, Side.UNKNOWN)]


def _claims(analysis: Analysis, scores: ScoreTable) -> list[Claim]:
    """What each phrase claims, once the rest of the report has had its say."""

    def state_of(claim: Claim) -> State:
        rule = scores.rule_for(claim.finding, claim.features, claim.size_mm)
        return rule.state if rule else State.SILENT

    text, sentences = analysis.folded.text, analysis.sentences
    claims = parse(rewrite(name_described_lesions(sentences, analysis.unwrapped), text), scores.tested_features)
    mark_distant_oedema(claims, text)
    return place_unsided(apply_addenda(claims, sentences, text, state_of), sentences, state_of)


def _mentions(analysis: Analysis, scores: ScoreTable, knees: Knees, scanned: Side) -> _Mentions:
    mentions = []
    has_two_knees = len(knees.described) > 1
    for claim in _claims(analysis, scores):
        rule = scores.rule_for(claim.finding, claim.features, claim.size_mm)
        if rule is None or (knees.passing and knees.is_about_another(claim.phrase.terms[-1].start, scanned)):
            continue
        state, score, name = rule.state, rule.score, rule.name
        if claim.phrase.hedged and state is State.PRESENT:
            state, score, name = State.UNCERTAIN, min(score, scores.hedged), f"{name}, hedged"
        span = analysis.folded.original_span(*claim.span)
        knee = claim.phrase.knee if has_two_knees else Side.UNKNOWN
        mentions.append((Mention(claim.finding, state, score, span, name, knee), rule.yields_to))
    return mentions


def _all_absent(analysis: Analysis, scores: ScoreTable) -> _Mentions:
    """A bare verdict, such as "No abnormality", is scored as "Normal knee" is."""
    verdict = normal_verdict(analysis.sentences, analysis.folded.text, analysis.tagged.unknown)
    if verdict is None:
        return []
    span = analysis.folded.original_span(*verdict)
    rules = {finding: scores.rule_for(finding, {Tag.NORMAL, Tag.KNEE, UNSIDED}, 0.0) for finding in FINDINGS}
    return [(Mention(name, rule.state, rule.score, span, rule.name), []) for name, rule in rules.items() if rule]


def read_reports(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None = None,
    *,
    lexicon: Lexicon | None = None,
    scores: ScoreTable | None = None,
    progress: Progress = no_progress,
) -> dict[str, ReportReading]:
    """Read many reports, each as :func:`read_report` does. A report over the limit is unread, with a notice.

    Args:
        reports: Text by study. A missing report is ``""``.
        sides: The knee scanned, by study, where that is known.
        lexicon: From :func:`load_lexicon`.
        scores: From :func:`load_scores`.
        progress: Called with a task's name, the reports done and their total.

    Returns:
        A reading by study. Each notice names its study.

    Example:
        >>> read_reports({"a": "ACL torn.", "b": ""})["b"].unread
        True
    """

    @cache  # templates make many reports identical
    def read_once(text: str, side: Side) -> ReportReading:
        try:
            return read_report(text, side, lexicon=lexicon, scores=scores)
        except ReportTooLongError as error:
            return unread_report(Notice(Code.REPORT_TOO_LONG, str(error)))

    readings = {}
    with cycle_collector_paused():
        for done, (study, text) in enumerate(reports.items(), 1):
            try:
                reading = read_once(text, Side.UNKNOWN if sides is None else sides.get(study, Side.UNKNOWN))
            except ReportError as error:
                raise ReportError(f"{study}: {error}") from None
            notices = tuple(replace(notice, where=study) for notice in reading.notices)
            readings[study] = ReportReading(reading.findings, reading.sides, notices)
            progress("Reading reports", done, len(reports))
    return readings


def described_sides(text: str, *, lexicon: Lexicon | None = None) -> frozenset[Side]:
    """Find which knees a report describes. One that it only compares with, or names in the history, does not count.

    Args:
        text: The report.
        lexicon: From :func:`load_lexicon`.

    Returns:
        No side, one or both. A text that cannot be read describes none.

    Example:
        >>> described_sides("Right knee: ACL torn.") == {"R"}
        True
    """
    try:
        analysis = analyse(text, lexicon or load_lexicon())
    except ReportTooLongError:
        return frozenset()
    if analysis.why_unreadable() is not None:
        return frozenset()
    return named_knees(analysis.sentences, analysis.folded.text).described
