"""A corpus in the competition's layout: its studies, and the tables."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeAlias

from kneekit.errors import OutputError
from kneekit.files.ledger import entries_at
from kneekit.findings import FINDINGS, REPORT, SERIES_UID, STUDY_UID
from kneekit.parallel import ordered_map
from kneekit.progress import Progress
from kneekit.synth.answers import ExpectedStudy
from kneekit.synth.encoding import uid
from kneekit.synth.plan import StudyPlan, draw_study
from kneekit.synth.quirks import QUIRKS
from kneekit.synth.settings import CorpusSettings, StudyStyle
from kneekit.synth.study import write_plan
from kneekit.tables.csv_writer import write_table

SPLITS = ("train", "test")
TABLES = tuple(
    f"{name}.csv" for name in ("train", "test", "train_series", "test_series", "sample_submission", "truth", "reports")
)
PLACE_TABLES = ("lesions.csv", "joints.csv")
"""Written where each finding lies in one place, which bold ones do not."""
POOL_FROM_STUDIES = {"small": 16, "real": 2}  # fewer are written before a worker has started

SeriesRow: TypeAlias = tuple[str, str, int, int, str]


def tables_of(style: StudyStyle) -> tuple[str, ...]:
    """The names of the tables that a corpus has."""
    return TABLES if style.lesions == "bold" else (*TABLES, *PLACE_TABLES)


def folder_name(key: tuple[int, int, int]) -> str:
    """A study's folder, relative to the root. Its key is the seed, the split's index and its number."""
    return f"{SPLITS[key[1]]}_series/{uid(*key)}"


@dataclass(frozen=True)
class StudyOrder:
    """All that a worker needs to write one study."""

    root: Path
    key: tuple[int, int, int]
    style: StudyStyle

    @property
    def name(self) -> str:
        return folder_name(self.key)


class Written(NamedTuple):
    study: ExpectedStudy
    series_rows: list[SeriesRow]
    ledger_entries: set[str]


def write_one_study(order: StudyOrder) -> Written:
    style = order.style
    plan = draw_study(order.key, style.size, style.lesions)
    quirks = tuple(name for name in style.quirks if QUIRKS[name].strikes(*order.key[1:]))
    study = write_plan(plan, quirks, order.root / order.name, style.noise, keep_pixels=False)
    if plan.absent_series:  # only a corpus has the series table that shows the loss
        study = replace(study, flag="required")
    return Written(study, _series_rows(plan, study), entries_at(study.folder, order.root))


def _series_rows(plan: StudyPlan, study: ExpectedStudy) -> list[SeriesRow]:
    rows = []
    further_uids = {stack.series_uid: stack.other_series_uids for stack in study.stacks}
    for series in (*plan.series, *plan.absent_series):
        stack = series.stacks[0]
        fluid, suppressed = stack.sequence.fluid_bright, stack.sequence.fat_suppressed
        if not plan.flags_differ:  # as in the competition's training set, where both mean "fluid-bright and suppressed"
            fluid = suppressed = fluid and suppressed
        own_uid = plan.uid_of(series.number)
        for series_uid in (own_uid, *further_uids.get(own_uid, ())):
            rows.append((plan.uid, series_uid, int(fluid), int(suppressed), stack.view.plane.value))
    return rows


def write_studies(root: Path, settings: CorpusSettings, workers: int | None, progress: Progress) -> list[Written]:
    """Write every study of the corpus, the training studies first."""
    if workers is None and settings.total < POOL_FROM_STUDIES[settings.style.size]:
        workers = 1
    orders = (StudyOrder(root, key, settings.style) for key in settings.keys)
    written = []
    # Closed here, so that no worker outlives the folder that it writes into.
    with closing(ordered_map(write_one_study, orders, workers, _crashed)) as results:
        for result in results:
            written.append(result)
            progress("Writing studies", len(written), settings.total)
    return written


def _crashed(order: StudyOrder) -> NoReturn:
    raise OutputError(f"{order.name}: two workers died writing it, as when memory runs out. Try fewer --workers.")


def write_tables(root: Path, studies: Sequence[Written], settings: CorpusSettings) -> None:
    """The first few training studies carry their truth in train.csv. reports.csv is as a hospital has it."""
    train, test = studies[: settings.train_studies], studies[settings.train_studies :]
    for split, written in zip(SPLITS, (train, test), strict=True):
        header = [STUDY_UID, SERIES_UID, "Fluid_Sensitive", "Fat_Suppression", "Anatomical_Plane"]
        write_table(root / f"{split}_series.csv", header, (row for each in written for row in each.series_rows))
    train_studies, test_studies = ([each.study for each in written] for written in (train, test))
    blank, labelled = [None] * len(FINDINGS), [STUDY_UID, *FINDINGS]
    reports = (
        [study.study_uid, study.report, *(study.truth.values() if place < settings.annotated else blank)]
        for place, study in enumerate(train_studies)
    )
    write_table(root / "train.csv", [STUDY_UID, REPORT, *FINDINGS], reports)
    write_table(
        root / "reports.csv", ["AccessionNumber", REPORT], ([s.accession_number, s.report] for s in train_studies)
    )
    write_table(root / "test.csv", [STUDY_UID], ([study.study_uid] for study in test_studies))
    write_table(root / "sample_submission.csv", labelled, ([s.study_uid, *[0.5] * len(FINDINGS)] for s in test_studies))
    _write_truth(root / "truth.csv", [*train_studies, *test_studies])
    if set(PLACE_TABLES) <= set(tables_of(settings.style)):
        _write_places(root, [*train_studies, *test_studies])


def _write_truth(path: Path, studies: Sequence[ExpectedStudy]) -> None:
    """The site, if there is one, is a word in the last column, where no reader takes it for a finding."""
    rows = [
        {STUDY_UID: study.study_uid, **study.truth} | ({"site": study.site} if study.site else {}) for study in studies
    ]
    write_table(path, list(rows[0]), (list(row.values()) for row in rows))


def _write_places(root: Path, studies: Sequence[ExpectedStudy]) -> None:
    lesion_table, joint_table = PLACE_TABLES
    axes = ["x_mm", "y_mm", "z_mm"]
    lesions = (
        [study.study_uid, lesion.finding, *lesion.centre_lps_mm, lesion.radius_mm, lesion.severity]
        for study in studies
        for lesion in study.lesions or ()
    )
    write_table(root / lesion_table, [STUDY_UID, "finding", *axes, "radius_mm", "severity"], lesions)
    joints = ([study.study_uid, *study.joint_lps_mm] for study in studies if study.joint_lps_mm)
    write_table(root / joint_table, [STUDY_UID, *axes], joints)
