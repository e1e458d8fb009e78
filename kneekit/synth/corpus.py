"""A corpus in the competition's layout: the work for one study, the tables, and the folder's upkeep."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kneekit.errors import OutputError
from kneekit.files.atomic import check_output, check_own_folder, write_text
from kneekit.files.tables import write_table
from kneekit.findings import FINDINGS, REPORT, SERIES_UID, STUDY_UID
from kneekit.synth.answers import MANIFEST, ExpectedStudy
from kneekit.synth.encoding import uid
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size, draw_study
from kneekit.synth.quirks import QUIRKS
from kneekit.synth.reporting import ReportNoise
from kneekit.synth.study import write_plan

SPLITS = ("train", "test")
MARKER = ".kneekit-synth"
"""Lists the study folders that were written here, so that a later run removes those and nothing else."""
STUDY_BYTES = {"small": 2**20, "real": 75 * 2**20}  # a typical study on disk

_TABLES = ("train", "test", "train_series", "test_series", "sample_submission", "truth")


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
        return f"{SPLITS[self.key[1]]}_series/{uid(*self.key)}"


class Written(NamedTuple):
    study: ExpectedStudy
    series_rows: list[tuple[str, str, int, int, str]]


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
    return Written(study, rows)


def check_root(root: Path, studies: int, size: Size) -> None:
    """Refuse a folder that is not ours, or a corpus that cannot fit, before anything is touched."""
    check_output(root, [], folder=True)
    check_own_folder(root, [MARKER], "synthetic corpus")
    free = shutil.disk_usage(next(folder for folder in (root, *root.absolute().parents) if folder.exists())).free
    needed = (studies - len(_earlier_studies(root))) * STUDY_BYTES[size]
    if needed > free:
        raise OutputError(
            f"{root}: {studies} {size} studies need about {needed / 2**30:.1f} GB, and {free / 2**30:.1f} GB are free. "
            "Ask for fewer, or choose another disk."
        )


def _earlier_studies(root: Path) -> list[Path]:
    listed = set((root / MARKER).read_text(errors="replace").split()) if (root / MARKER).is_file() else set()
    return [
        path for split in SPLITS for path in root.glob(f"{split}_series/*") if f"{split}_series/{path.name}" in listed
    ]


def clear_root(root: Path, jobs: Iterable[Job]) -> None:
    """Remove what an earlier run wrote. The tables go first, so that a run cut short never looks complete."""
    try:
        for name in (MANIFEST, *(f"{table}.csv" for table in _TABLES)):
            (root / name).unlink(missing_ok=True)
        for folder in _earlier_studies(root):
            shutil.rmtree(folder)
    except OSError as error:
        raise OutputError(f"{root}: the earlier corpus cannot be removed ({error}). Choose a new folder.") from error
    write_text(root / MARKER, "".join(f"{job.name}\n" for job in jobs))


def write_tables(root: Path, train: Sequence[Written], test: Sequence[Written], annotated: int) -> None:
    """The first ``annotated`` training studies carry their truth in train.csv."""
    for split, written in zip(SPLITS, (train, test), strict=True):
        header = [STUDY_UID, SERIES_UID, "Fluid_Sensitive", "Fat_Suppression", "Anatomical_Plane"]
        write_table(root / f"{split}_series.csv", header, (row for _, rows in written for row in rows))
    blank, labelled = [None] * len(FINDINGS), [STUDY_UID, *FINDINGS]
    reports = (
        [study.study_uid, study.report, *(study.truth.values() if place < annotated else blank)]
        for place, (study, _) in enumerate(train)
    )
    write_table(root / "train.csv", [STUDY_UID, REPORT, *FINDINGS], reports)
    write_table(root / "test.csv", [STUDY_UID], ([study.study_uid] for study, _ in test))
    write_table(root / "sample_submission.csv", labelled, ([s.study_uid, *[0.5] * len(FINDINGS)] for s, _ in test))
    write_table(root / "truth.csv", labelled, ([s.study_uid, *s.truth.values()] for s, _ in (*train, *test)))
