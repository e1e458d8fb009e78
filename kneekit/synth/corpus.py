"""A corpus in the competition's layout: the work for one study, and the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kneekit.files.ledger import entries_at
from kneekit.findings import FINDINGS, REPORT, SERIES_UID, STUDY_UID
from kneekit.synth.answers import ExpectedStudy
from kneekit.synth.encoding import uid
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size, draw_study
from kneekit.synth.quirks import QUIRKS
from kneekit.synth.reporting import ReportNoise
from kneekit.synth.study import write_plan
from kneekit.tables.csv_writer import write_table

SPLITS = ("train", "test")
TABLES = tuple(
    f"{name}.csv" for name in ("train", "test", "train_series", "test_series", "sample_submission", "truth", "reports")
)


def folder_name(key: tuple[int, int, int]) -> str:
    """A study's folder, relative to the root. Its key is the seed, the split's index and its number."""
    return f"{SPLITS[key[1]]}_series/{uid(*key)}"


@dataclass(frozen=True)
class Job:
    """All that a worker needs to write one study."""

    root: Path
    key: tuple[int, int, int]
    size: Size
    lesions: LesionStyle
    quirks: tuple[str, ...]
    noise: ReportNoise

    @property
    def name(self) -> str:
        return folder_name(self.key)


class Written(NamedTuple):
    study: ExpectedStudy
    series_rows: list[tuple[str, str, int, int, str]]
    ledger_entries: set[str]


def run_job(job: Job) -> Written:
    plan = draw_study(job.key, job.size, job.lesions)
    quirks = tuple(name for name in job.quirks if job.key[2] == 0 or not QUIRKS[name].one_study)
    study = write_plan(plan, quirks, job.root / job.name, job.noise, keep_pixels=False)
    rows = []
    for series in plan.series:
        stack = series.stacks[0]
        fluid, suppressed = stack.sequence.fluid_bright, stack.sequence.fat_suppressed
        if not plan.flags_differ:  # as in the competition's training set, where both mean "fluid-bright and suppressed"
            fluid = suppressed = fluid and suppressed
        rows.append((plan.uid, uid(*plan.key, series.number), int(fluid), int(suppressed), stack.view.plane.value))
    return Written(study, rows, entries_at(study.folder, job.root))


def write_tables(root: Path, train: Sequence[Written], test: Sequence[Written], annotated: int) -> None:
    """The first ``annotated`` training studies carry their truth in train.csv. reports.csv is as a hospital has it."""
    for split, written in zip(SPLITS, (train, test), strict=True):
        header = [STUDY_UID, SERIES_UID, "Fluid_Sensitive", "Fat_Suppression", "Anatomical_Plane"]
        write_table(root / f"{split}_series.csv", header, (row for each in written for row in each.series_rows))
    train_studies, test_studies = ([each.study for each in written] for written in (train, test))
    blank, labelled = [None] * len(FINDINGS), [STUDY_UID, *FINDINGS]
    reports = (
        [study.study_uid, study.report, *(study.truth.values() if place < annotated else blank)]
        for place, study in enumerate(train_studies)
    )
    write_table(root / "train.csv", [STUDY_UID, REPORT, *FINDINGS], reports)
    write_table(
        root / "reports.csv", ["AccessionNumber", REPORT], ([s.accession_number, s.report] for s in train_studies)
    )
    write_table(root / "test.csv", [STUDY_UID], ([study.study_uid] for study in test_studies))
    write_table(root / "sample_submission.csv", labelled, ([s.study_uid, *[0.5] * len(FINDINGS)] for s in test_studies))
    write_table(
        root / "truth.csv", labelled, ([s.study_uid, *s.truth.values()] for s in (*train_studies, *test_studies))
    )
