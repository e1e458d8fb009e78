"""From reports to readings, through the user's extractor and behind the lexicon's guards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kneekit.errors import some_of
from kneekit.findings import POSITIVE_ABOVE, SILENT_CONFIDENCE, State
from kneekit.notices import Code, Notice
from kneekit.progress import Progress
from kneekit.reports.errors import UNUSABLE_CODES, ReportError
from kneekit.reports.extractors import SCORE_OF_STATE, CheckedExtractor, ExtractorRaisedError, Opinion
from kneekit.reports.finding_names import findings_among
from kneekit.reports.reader import two_knees_notice
from kneekit.reports.readings import Reading, ReportReading
from kneekit.reports.scores import ScoreTable
from kneekit.vocabulary import Side

RULE = "extractor"

_NO_OPINION = Reading(State.SILENT, math.nan, SILENT_CONFIDENCE, RULE)


def read_with_extractor(
    extractor: CheckedExtractor,
    reports: Mapping[str, str],
    sides: Mapping[str, Side],
    by_lexicon: Mapping[str, ReportReading],
    named: Sequence[str],
    scores: ScoreTable,
    progress: Progress,
) -> tuple[dict[str, ReportReading], tuple[str, ...]]:
    """The readings by study, and their findings: those that are ``named``, or else those that it returned.

    ``by_lexicon`` only tells which knees a report describes, and which reports no reader should be given.
    A report on which the extractor raises an error has an empty reading.
    """
    readings, first_error = dict(by_lexicon), None
    opinions: dict[str, dict[str, Opinion]] = {}
    for done, (study, text) in enumerate(reports.items(), 1):
        progress("Running the extractor", done, len(reports))
        screened, side = by_lexicon[study], sides.get(study, Side.UNKNOWN)
        if screened.has(UNUSABLE_CODES):
            continue
        try:
            answer = extractor.answer(study, text, side)
        except ExtractorRaisedError as error:
            first_error = first_error or error
            failure = Notice(Code.EXTRACTOR_FAILED, error.problem, study, error.place)
            readings[study] = ReportReading({}, screened.sides, (failure,))
            continue
        if isinstance(answer, ReportReading) and answer.unread:  # it passes on what read_report said
            readings[study] = replace(answer, notices=tuple(replace(why, where=study) for why in answer.notices))
        else:
            opinions[study] = extractor.opinions(study, text, answer)
    if first_error is not None and not opinions:
        raise ReportError(f"The extractor read no report, so no table was written. {first_error}") from first_error

    findings = tuple(named) or findings_among(extractor.returned)
    for study, given in opinions.items():
        described = by_lexicon[study].sides
        notices = (_two_knees(study, sides.get(study, Side.UNKNOWN), extractor),) if len(described) > 1 else ()
        cells = {name: _reading(given.get(name, Opinion()), scores) for name in findings}
        readings[study] = ReportReading(cells, described, notices)
    if opinions and all(cell.state is State.SILENT for study in opinions for cell in readings[study].values()):
        raise ReportError(
            f"The extractor is silent on {some_of(findings)} in every report, so no table was written. "
            "Check it, and any --finding."
        )
    return readings, findings


def _two_knees(study: str, scanned: Side, extractor: CheckedExtractor) -> Notice:
    if extractor.takes_side:
        return replace(two_knees_notice(scanned), where=study)
    detail = "the report describes two knees, and the extractor has no `side` parameter to tell them apart"
    return Notice(Code.TWO_KNEE_REPORT, detail, study)


def _reading(opinion: Opinion, scores: ScoreTable) -> Reading:
    """Silence gets no score unless the extractor gives one, since a low one would pass for a negative."""
    score, state = opinion.score, opinion.state
    if score is None and state not in (None, State.SILENT):
        score = SCORE_OF_STATE[state]
    if score is None or math.isnan(score):
        return _NO_OPINION
    if state is State.SILENT:
        return Reading(state, score, SILENT_CONFIDENCE, RULE)
    confidence = 1.0 if state is None else getattr(scores.confidence, state)
    if opinion.confidence is not None and not math.isnan(opinion.confidence):
        confidence = opinion.confidence
    return Reading(state or _state_of(score), score, confidence, RULE)


def _state_of(score: float) -> State:
    if score == POSITIVE_ABOVE:
        return State.UNCERTAIN
    return State.PRESENT if score > POSITIVE_ABOVE else State.ABSENT
