"""Write a synthetic corpus in the competition's layout."""

from collections.abc import Iterable
from pathlib import Path

from kneekit.files.atomic import PathLike, check_output, check_own_folder
from kneekit.files.tables import write_table
from kneekit.findings import FINDINGS, REPORT, SERIES_UID, STUDY_UID
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.synth.encoding import uid
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size, StudyPlan, draw_study
from kneekit.synth.study import write_plan


def _write(job: tuple[StudyPlan, Path]) -> None:
    write_plan(*job)


def synth(
    out: PathLike,
    studies: int,
    *,
    test_studies: int | None = None,
    seed: int = 0,
    size: Size = "small",
    quirks: Iterable[str] = (),
    lesions: LesionStyle = "bold",
    workers: int | None = None,
    progress: Progress = no_progress,
) -> None:
    """Write phantom studies, their tables and the planted truth."""
    root = Path(out)
    check_output(root, [], folder=True)
    check_own_folder(root, ["truth.csv"], "synthetic corpus")
    counts = {"train": studies, "test": max(1, round(studies / 4)) if test_studies is None else test_studies}
    plans = {
        split: [draw_study((seed, place, index), size, lesions) for index in range(count)]
        for place, (split, count) in enumerate(counts.items())
    }
    jobs = [(plan, root / f"{split}_series" / plan.uid) for split in plans for plan in plans[split]]
    for done, _ in enumerate(ordered_map(_write, jobs, workers), start=1):
        progress("Writing studies", done, len(jobs))
    truth = {plan.uid: [int(plan.severities[finding] > 0.5) for finding in FINDINGS] for plan, _ in jobs}
    write_table(root / "truth.csv", [STUDY_UID, *FINDINGS], [[key, *row] for key, row in truth.items()])
    rows = [
        [plan.uid, f"Study {index}", *(truth[plan.uid] if index % 12 == 0 else [None] * 12)]
        for index, plan in enumerate(plans["train"])
    ]
    write_table(root / "train.csv", [STUDY_UID, REPORT, *FINDINGS], rows)
    write_table(root / "test.csv", [STUDY_UID], [[plan.uid] for plan in plans["test"]])
    write_table(root / "sample_submission.csv", [STUDY_UID, *FINDINGS], [[p.uid, *[0.5] * 12] for p in plans["test"]])
    for split in plans:
        write_table(
            root / f"{split}_series.csv",
            [STUDY_UID, SERIES_UID, "Fluid_Sensitive", "Fat_Suppression", "Anatomical_Plane"],
            [
                [p.uid, uid(*p.key, s.number), *[int(s.stacks[0].sequence.fat_suppressed)] * 2, s.stacks[0].plane]
                for p in plans[split]
                for s in p.series
            ],
        )
