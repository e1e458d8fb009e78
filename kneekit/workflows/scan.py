"""``kneekit scan``: what the headers say, one row a stack."""

from dataclasses import astuple, dataclass, fields
from functools import partial

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import SERIES_UID, STUDY_UID
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.plan import plan_study
from kneekit.imaging.scanned_values import row_checksum
from kneekit.imaging.study import scanned_notices
from kneekit.notices import Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.recipe import ImageSettings, Overrides, RecipeLike, built_in_recipes, load_recipe
from kneekit.sources.selection import StudyList, data_name, select_studies
from kneekit.stacks.errors import StudyError, failure, failures_as_notices
from kneekit.stacks.reader import StudyReader
from kneekit.stacks.side import SideSource
from kneekit.stacks.study import read_study
from kneekit.tables.competition import Split
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.sidecar import Sidecar
from kneekit.tally import Tally
from kneekit.vocabulary import Plane, Side, Weighting


@dataclass(frozen=True)
class StackRow:
    """A row of ``series.csv``."""

    study_uid: str
    series_uid: str
    stack_id: str
    n_slices: int
    step_mm: float | None
    plane: Plane | None
    weighting: Weighting
    fat_suppressed: int | None
    slot: str
    side: Side
    side_source: SideSource
    notes: str
    description: str
    tr_ms: float | None
    te_ms: float | None
    rows: int
    columns: int
    field_mm: int | None
    scanned_slot: str
    scanned_side: Side
    """The slot and the side before any correction."""
    scanned_checksum: str
    """Of those two, the plane, the weighting and the fat suppression. An edit is recognised by it."""


@dataclass(frozen=True)
class ScanResult:
    stacks: list[StackRow]
    tally: Tally


def scan(
    data: TableLike,
    out: PathLike | None = None,
    *,
    split: Split = "train",
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    only: StudyList | None = None,
    corrections: TableLike | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> ScanResult:
    """List the series in your data, and which ones a model would see.

    The table has a row for each stack, which is a set of parallel slices from one series. The row gives its plane,
    contrast, side and slot. A slot is one of the model's inputs, such as the sagittal T1 series. The scan is quick,
    because it reads the headers and only a few slices.

    Args:
        data: A folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy
            files, as a file or a DataFrame.
        out: The table to write, if any. You can edit it, and give it to ``build_cache`` or ``predict`` as
            ``corrections``.
        split: Which studies to read from a folder in the competition's layout: ``"train"`` or ``"test"``.
        recipe: The settings: a built-in recipe's name, a TOML file or a ``Recipe``.
        overrides: Changes to the recipe, as in ``["image.size=224"]``.
        only: The studies to scan, as a list of UIDs or a file of them. The default is all.
        corrections: A table from an earlier scan, after you have corrected its sides or slots.
        workers: The number of worker processes. The default is one for each core, and 1 works in this process.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        A row for each stack in ``.stacks``, and each study's status and every notice in ``.tally``.

    Example:
        >>> result = kneekit.scan("export", "series.csv")
        >>> result.tally.failed
        0
    """
    resolved = load_recipe(recipe, overrides)
    if out is not None:
        check_output(out, [data, None if recipe in built_in_recipes() else recipe, only, corrections])
    corpus, edits = select_studies(data, split, only, corrections, [resolved.image], workers, progress)
    jobs = [(source, edits.get(source.uid)) for source in corpus.studies]
    results = ordered_map(partial(_scan_study, resolved.image), jobs, workers, lambda job: ([], [failure(job[0].uid)]))
    stacks, tally = [], Tally(notices=list(corpus.notices))
    for source, (rows, notices) in zip(corpus.studies, results, strict=True):
        stacks += rows
        tally.add(source.uid, notices)
        progress("Reading headers", len(tally.status), len(jobs))
    if not stacks:
        tally.require_any(data_name(data))
    if out is not None:
        header = [STUDY_UID, SERIES_UID, *(field.name for field in fields(StackRow)[2:])]
        settings = {"recipe": resolved.shareable().model_dump(mode="json")}
        sidecar = Sidecar(made_by="scan", settings=settings, status=tally.status, notices=tally.shareable_notices())
        tally.notices += write_table_output(out, header, map(astuple, stacks), sidecar)
    return ScanResult(stacks, tally)


def _scan_study(
    settings: ImageSettings, job: tuple[StudyReader, Corrections | None]
) -> tuple[list[StackRow], list[Notice]]:
    result = failures_as_notices(job[0].uid, lambda: _rows(settings, *job))
    return ([], [result]) if isinstance(result, Notice) else result


def _rows(
    settings: ImageSettings, source: StudyReader, corrections: Corrections | None
) -> tuple[list[StackRow], list[Notice]]:
    study = read_study(source)
    plan = plan_study(study, settings, corrections)
    try:
        notices = list(scanned_notices(study, plan, settings, corrections))
    except StudyError as error:  # its stacks are still listed, so that the table shows why and can be corrected
        notices = [failure(study.uid, error.detail, error.private)]
    knees = {stack.id: knee for knee in plan.knees for stack in knee.stacks}
    slots = {stack.id: name for name, stack in plan.slots.items()}
    scanned = plan_study(study, settings) if corrections else plan
    automatic = {stack.id: name for name, stack in scanned.slots.items()}
    sides = {stack.id: knee.side for knee in scanned.knees for stack in knee.stacks}
    rows = []
    for stack in study.stacks:
        acquisition, knee, suppressed = stack.acquisition, knees.get(stack.id), stack.contrast.fat_suppressed
        places = stack.id, acquisition.series_uid, study.uid
        own = dict.fromkeys([*stack.notices, *(notice for notice in notices if notice.where in places)])
        rows.append(
            StackRow(
                study_uid=study.uid,
                series_uid=acquisition.series_uid,
                stack_id=stack.id,
                n_slices=len(stack.frames),
                step_mm=stack.step_mm and round(stack.step_mm, 3),
                plane=stack.plane,
                weighting=stack.contrast.weighting,
                fat_suppressed=None if suppressed is None else int(suppressed),
                slot=slots.get(stack.id, ""),
                side=knee.side if knee else Side.UNKNOWN,
                side_source=knee.source if knee else SideSource.NONE,
                notes="; ".join(f"{notice.code}: {notice.detail}" for notice in own),
                description=acquisition.description or acquisition.file_name,
                tr_ms=acquisition.tr_ms,
                te_ms=acquisition.te_ms,
                rows=stack.grid.rows,
                columns=stack.grid.columns,
                field_mm=round(min(stack.grid.field_mm)) if stack.grid.field_mm else None,
                scanned_slot=automatic.get(stack.id, ""),
                scanned_side=sides.get(stack.id, Side.UNKNOWN),
                scanned_checksum=row_checksum(
                    side=sides.get(stack.id),
                    slot=automatic.get(stack.id),
                    plane=stack.plane,
                    weighting=stack.contrast.weighting,
                    fat_suppressed=suppressed,
                ),
            )
        )
    return rows, notices
