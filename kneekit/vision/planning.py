"""Deciding, study by study, what the vision model is shown and asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kneekit.cache.entry import StudyFile
from kneekit.errors import CacheError, count_of
from kneekit.findings import is_sided
from kneekit.imaging.sidedness import knows_medial_from_lateral
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress
from kneekit.reports.choice import ImageChoice, ReaderChoice
from kneekit.reports.cut_reports import Cut, plain_reports, with_cuts_marked
from kneekit.reports.errors import UNUSABLE_CODES
from kneekit.reports.lexicons.lexicon import load_lexicon
from kneekit.reports.llm.definitions import Definitions
from kneekit.reports.llm.outcome import QuestionPlan
from kneekit.reports.reader import read_reports
from kneekit.reports.readings import ReportReading
from kneekit.vision.layout import lay_out
from kneekit.vision.question import StudyQuestion, digest_pixels
from kneekit.vision.studies import checked_pixels, damage_notice, find_studies
from kneekit.vocabulary import Side


@dataclass(frozen=True)
class PlannedStudy:
    """What is known of one study before any call."""

    question: StudyQuestion | None
    """None if nothing can be asked, and a notice then says why."""
    described: frozenset[Side]
    """The knees that its report describes."""
    status: Status
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class ImagePlan:
    studies: dict[str, PlannedStudy] = field(default_factory=dict)
    """Every study of the table, in its order."""
    calls: QuestionPlan = field(default_factory=QuestionPlan)
    notices: list[Notice] = field(default_factory=list)
    """Those that concern the run and no one study."""
    without_report: set[str] = field(default_factory=set)
    """The studies whose report is empty or a placeholder."""

    @property
    def all_notices(self) -> list[Notice]:
        return [*self.notices, *(notice for study in self.studies.values() for notice in study.notices)]


def plan_studies(
    reports: Mapping[str, str],
    sides: Mapping[str, Side],
    choice: ReaderChoice,
    cuts: Mapping[str, Cut],
    progress: Progress,
) -> ImagePlan:
    """Check each study's pixels, choose its slices, and decide whether its report goes with them.

    The cache says which knee was scanned. ``sides`` counts only where the cache cannot say, or against it.
    """
    assert choice.images is not None and choice.llm is not None
    found = find_studies(choice.images.caches, reports)
    entries = {uid: entry for uid, entry in found.items() if isinstance(entry, StudyFile)}
    cached_sides = {uid: entry.description.study.side for uid, entry in entries.items()}
    scanned = {**sides, **{uid: side for uid, side in cached_sides.items() if side is not Side.UNKNOWN}}
    texts = plain_reports(reports, cuts)
    screened = read_reports(texts, scanned, lexicon=load_lexicon(choice.lexicons), progress=progress)
    screened = with_cuts_marked(screened, cuts)

    plan = ImagePlan(without_report={uid for uid, reading in screened.items() if reading.has({Code.EMPTY_REPORT})})
    planner = _Planner(choice.images, choice.definitions)
    for done, (uid, entry) in enumerate(found.items(), 1):
        if isinstance(entry, Notice):
            study = _left_blank(entry, screened[uid])
        else:
            study = planner.plan(entry, texts[uid], screened[uid], sides.get(uid, Side.UNKNOWN))
        plan.studies[uid] = study
        if study.question is not None:
            plan.calls.add(uid, {study.question.digest(choice.llm): study.question})
        progress("Choosing slices", done, len(found))
    if choice.images.preset == "whole":
        plan.notices.extend(_slices_left_out(entries))
    return plan


@dataclass(frozen=True)
class _Planner:
    images: ImageChoice
    definitions: Definitions

    def plan(self, entry: StudyFile, report: str, screened: ReportReading, listed_side: Side) -> PlannedStudy:
        facts = entry.description.study
        try:
            study = checked_pixels(entry)
        except CacheError as error:
            return _left_blank(damage_notice(facts.uid, error), screened)
        knows_medial = knows_medial_from_lateral(facts) and listed_side in (facts.side, Side.UNKNOWN)
        findings = tuple(
            name for name, own in self.definitions.findings.items() if knows_medial or not (own.sided or is_sided(name))
        )
        hint, about_the_report = _hint(report, screened)
        # The cache's notices that make the study degraded. Its others do not bear on a label.
        lacks = [notice for notice in facts.notices if Status.of([notice]) is Status.DEGRADED]
        notices = [replace(notice, where=facts.uid) for notice in lacks] + about_the_report
        status = Status.DEGRADED if notices else Status.OK
        if len(findings) < len(self.definitions.findings):
            detail = "its medial and lateral may be exchanged, so those findings are left blank"
            notices.append(Notice(Code.SIDE_UNKNOWN, detail, facts.uid))
            status = Status.SIDE_UNKNOWN if status is Status.OK else status
        if not findings:
            return PlannedStudy(None, screened.sides, status, tuple(notices))
        sheets = lay_out(study, entry.description.image, self.images.preset, knows_medial=knows_medial)
        question = StudyQuestion(
            entry,
            sheets,
            tuple(digest_pixels(study, sheet) for sheet in sheets),
            self.definitions,
            findings,
            report=hint,
            two_knees=len(screened.sides) > 1,
            scanned=facts.side if knows_medial else Side.UNKNOWN,
        )
        return PlannedStudy(question, screened.sides, status, tuple(notices))


def _left_blank(why: Notice, screened: ReportReading) -> PlannedStudy:
    return PlannedStudy(
        None, screened.sides, Status.FAILED if why.code == Code.STUDY_FAILED else Status.DEGRADED, (why,)
    )


def _hint(report: str, screened: ReportReading) -> tuple[str, list[Notice]]:
    """What of the report is sent, and why any of it is not."""
    cut = [notice for notice in screened.notices if notice.code == Code.CUT_REPORT]
    faults = [notice for notice in screened.notices if notice.code in UNUSABLE_CODES]
    if not faults:
        return report, cut
    return "", [replace(fault, detail=f"{fault.detail.rstrip('.')}; only the images are sent") for fault in faults]


def _slices_left_out(entries: Mapping[str, StudyFile]) -> list[Notice]:
    """The whole preset can show only what the cache has kept."""
    banded = sum(entry.description.image.keep == "band" for entry in entries.values())
    if not banded:
        return []
    detail = (
        f"the cache keeps only a band of each series of {count_of(banded, 'study', 'studies')}; "
        "to send every slice, build one with --recipe windows"
    )
    return [Notice(Code.SLICES_LEFT_OUT, detail)]
