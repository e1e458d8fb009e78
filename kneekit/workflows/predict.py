"""``kneekit predict``: a probability for every study and finding, from DICOM or from a cache."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from kneekit.arguments import as_list
from kneekit.cache.store import Cache
from kneekit.errors import DataError, OutputError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import short_hash
from kneekit.files.outputs import check_output
from kneekit.inference.inputs import DataLike
from kneekit.inference.job import PredictionJob
from kneekit.inference.locations import LOCATION_COLUMNS, HotspotFinder, StudyHotspots
from kneekit.inference.replica import Engine, Predicted
from kneekit.inference.settings import InferenceSettings, PredictOptions
from kneekit.inference.updating.changes import TableChanges
from kneekit.inference.updating.places import locations_sidecar
from kneekit.inference.updating.update import Update
from kneekit.notices import Notice
from kneekit.scoring.ranks import Combine, holds_ranks
from kneekit.tables.growing import GrowingTable, held_for_update
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import earlier_table_hidden, write_table_output
from kneekit.tally import Tally


@dataclass(frozen=True)
class PredictResult:
    table: LabelTable
    """Its sidecar says how the members were combined, and what each study got."""
    tally: Tally
    """After an update, it has only the studies that are new or were scored again."""
    members: int
    combine: Combine
    devices: list[str]
    figures: list[Path]
    engines: dict[str, Engine]
    """What ran each member: ``torch``, ``onnx`` or ``onnx-int8``."""
    changes: TableChanges | None = None
    """After an update: the ``new`` and the ``rescored`` studies, and what else has changed."""


def predict(
    data: DataLike,
    package: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    **options: Unpack[PredictOptions],
) -> PredictResult:
    """Give every study a probability for each of the package's findings.

    A study that fails gets a blank row, and a finding that the package has not learned gets a blank column. Blanks are
    filled in only in a submission, which is the twelve findings for the competition's whole test split. A package's
    calibration is applied if it was fitted for exactly the models that are used.

    Args:
        data: A folder in the competition's layout, any folder of DICOM files, a table that lists NIfTI or .npy files,
            or a cache.
        package: The folder that ``train`` wrote, or several, whose models (their members) are then averaged.
        out: The table to write, if any.
        **options: The other options of ``kneekit predict``.

            - ``update=True`` keeps the rows that ``out`` already has, and scores only the studies that are new, or
              whose files or package have changed.
            - ``split`` says which studies to read from a folder in the competition's layout: ``"test"``, the default,
              or ``"train"``.
            - ``only`` lists the studies to score, and ``corrections`` is the table from ``scan`` with your edits.
            - ``explain`` lists studies whose heat maps are drawn, in pictures beside ``out``.
            - ``locations`` is a table to write, of each finding's strongest places in the patient.
            - ``combine`` averages the models by ``"rank"`` or by ``"probability"``. The default is by rank for several
              uncalibrated models on the competition's task.
            - ``groups`` and ``average`` replace the recipe's ``predict.groups`` and ``predict.average``.
            - ``time_budget`` is the seconds within which to finish. Less is done for each study as time runs short.
            - ``device``, ``precision`` and ``workers`` say where the work is done.
            - ``runtime`` is ``"torch"``, ``"onnx"`` or ``"auto"``, which on a CPU uses what :func:`kneekit.export` has
              made.
            - ``progress`` is called with a task's name, the steps done and the steps in all.
            - ``on_study`` is called with each study's UID and, by member, its probabilities, attention and embedding.

    Returns:
        The scores, in ``.table.scores``, and each study's status and the notices, in ``.tally``.

    Example:
        >>> result = kneekit.predict("data", "package", "predictions.csv")
        >>> result.table.scores["ACL"].nlargest(5)
        >>> list(kneekit.predict("data", "package", "predictions.csv", update=True).tally.status)
        []
    """
    settings, packages = InferenceSettings(**options), as_list(package)
    inputs = [*(data.folders if isinstance(data, Cache) else [data]), *packages, settings.only, settings.corrections]
    pictures = {uid: _picture_path(Path(out or "predictions"), uid) for uid in as_list(settings.explain)}
    for picture in pictures.values():
        check_output(picture, inputs)
    if settings.locations is not None:
        check_output(settings.locations, [*inputs, out, *pictures.values()], appended=True)
    if settings.update:
        return _update(data, packages, out, settings, inputs, pictures)
    for path in filter(None, (out, settings.locations)):
        check_output(path, inputs)
    job = PredictionJob(data, packages, settings, recorded=out is not None or settings.locations is not None)
    evidence = _EvidenceWriter(job, pictures)
    with (
        job.running() as studies,
        earlier_table_hidden(out) as about_outputs,
        earlier_table_hidden(settings.locations) as about_locations,
    ):
        places = [row for study in studies for row in evidence.places_in(study)]
        table = job.table()
        if out is not None:
            about_outputs += save_labels(out, table)
        if settings.locations is not None and table.sidecar is not None:
            sidecar = locations_sidecar(table.sidecar)
            about_locations += write_table_output(settings.locations, LOCATION_COLUMNS, places, sidecar)
    job.tally.notices += evidence.draw(table) + about_outputs + about_locations
    return PredictResult(table, job.tally, len(job.members), job.combine, job.devices, evidence.figures, job.engines)


def _update(
    data: DataLike,
    packages: Sequence[PathLike],
    out: PathLike | None,
    settings: InferenceSettings,
    inputs: Sequence[object],
    pictures: Mapping[str, Path],
) -> PredictResult:
    if out is None:
        raise OutputError("update=True needs the table to update. Give it as `out`.")
    deadline = time.monotonic() + (math.inf if settings.time_budget is None else settings.time_budget)
    with ExitStack() as held:

        def hold(path: PathLike) -> GrowingTable:
            return held.enter_context(held_for_update(path, inputs, deadline - time.monotonic()))

        table_file = hold(out)
        locations_file = None if settings.locations is None else hold(settings.locations)
        if settings.time_budget is not None:
            settings = replace(settings, time_budget=deadline - time.monotonic())
        update = Update(table_file, locations_file, data, packages, settings)
        job = update.job
        evidence = _EvidenceWriter(job, pictures)
        if job.uids:
            with update.running() as studies:
                for study in studies:
                    update.add_places(study.decoded.uid, evidence.places_in(study))
        table, tally = update.finish()
    tally.notices += evidence.draw(table)
    return PredictResult(
        table, tally, len(job.members), job.combine, job.devices, evidence.figures, job.engines, update.changes()
    )


class _EvidenceWriter:
    """Draws the pictures that were asked for, and finds the rows of ``--locations``."""

    def __init__(self, job: PredictionJob, pictures: Mapping[str, Path]) -> None:
        unknown = sorted(pictures.keys() - job.input.uids)
        if unknown:
            raise DataError(f"{job.input.name}: has no study {some_of(unknown)} to explain. Give its StudyInstanceUID.")
        self._pictures, self._locates = pictures, job.settings.locations is not None
        is_needed = job.uids and (self._locates or pictures)
        self._finder = HotspotFinder(job.stored, job.settings.device, needs_cells=self._locates) if is_needed else None
        self.figures: list[Path] = []
        self._members = len(job.members)
        self._to_draw: dict[str, StudyHotspots] = {}

    def places_in(self, study: Predicted) -> list[tuple[object, ...]]:
        picture = self._pictures.get(study.decoded.uid)
        evidence = self._finder.evidence(study) if self._finder and (self._locates or picture) else None
        if evidence and picture:
            self._to_draw[study.decoded.uid] = evidence
        return list(evidence.location_rows()) if evidence and self._locates else []

    def draw(self, table: LabelTable) -> list[Notice]:
        """Pictures wait for the finished table, because they show its scores, and a rank depends on every study."""
        notices = []
        for uid, evidence in self._to_draw.items():
            notices += _explain(evidence, table, self._members, self._pictures[uid])
            self.figures.append(self._pictures[uid])
        return notices


def _explain(evidence: StudyHotspots, table: LabelTable, members: int, path: Path) -> list[Notice]:
    from kneekit.plots.figures import save_figure
    from kneekit.plots.heat_maps import TableScores, heat_maps

    image, name = evidence.member.member.recipe.image, evidence.member.name
    row = table.with_findings(evidence.prediction.findings).without_fillers().loc[[evidence.images.uid]]
    scores = TableScores(row.to_numpy(float)[0].tolist(), members, are_ranks=holds_ranks(table))
    return save_figure(heat_maps(evidence.images, image, evidence.prediction, evidence.hotspots, name, scores), path)


def _picture_path(out: Path, uid: str) -> Path:
    """An id that cannot stand in a file's name as it is gets a digest too, so that no two share a picture."""
    name = re.sub(r"[^0-9A-Za-z.-]", "_", uid)[:100]
    if name != uid:
        name += f"-{short_hash(uid)}"
    return out.with_name(f"{out.stem}.explain.{name}.png")
