"""``kneekit predict``: a probability for every study and finding, from DICOM or from a cache."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from kneekit.arguments import as_list
from kneekit.cache.store import Cache
from kneekit.errors import DataError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.inference.inputs import DataLike
from kneekit.inference.job import PredictionJob
from kneekit.inference.locations import LOCATION_COLUMNS, HotspotFinder, StudyHotspots
from kneekit.inference.replica import Engine
from kneekit.inference.settings import InferenceSettings, PredictOptions
from kneekit.notices import Notice
from kneekit.scoring.ranks import Combine
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import earlier_table_hidden, write_table_output
from kneekit.tables.sidecar import Sidecar
from kneekit.tally import Tally


@dataclass(frozen=True)
class PredictResult:
    table: LabelTable
    """Its sidecar says how the members were combined, and what each study got."""
    tally: Tally
    members: int
    combine: Combine
    devices: list[str]
    figures: list[Path]
    engines: dict[str, Engine]
    """What ran each member: ``torch``, ``onnx`` or ``onnx-int8``."""


def predict(
    data: DataLike,
    package: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    **options: Unpack[PredictOptions],
) -> PredictResult:
    """Give every study a probability for each of the package's findings.

    A study that fails, and a finding that the package has not learned, are blank. Only a submission is filled in: the
    twelve findings for the whole test split of a competition root. A package's calibration is applied, if it was fitted
    for just these members.

    Args:
        data: A competition root, a DICOM tree, a volume list or a cache.
        package: The folder that ``train`` wrote, or several, whose members are then used together.
        out: The table to write, if any.
        **options: ``split`` is the half of a competition root (``"test"``), ``only`` lists the studies to score, and
            ``corrections`` is the edited table of ``scan``. ``combine`` is ``"rank"``, the default for several members
            on a competition's task, or ``"probability"``. ``groups`` and ``average`` overrule the members' recipes.
            Each study in ``explain`` gets a picture, beside ``out``, with each finding's heat maps.
            ``locations`` is a table to write, of each finding's strongest places in the patient.
            With ``time_budget``, in seconds, less is done for each study as time runs short. ``device``,
            ``precision`` and ``workers`` say where the work is done. ``runtime`` is ``"torch"``, ``"onnx"`` or
            ``"auto"``, which on a CPU uses what :func:`kneekit.export` has made. ``progress`` is called as it goes on,
            and ``on_study`` with each study's UID and, by member, its probabilities, attention and embedding.

    Returns:
        The scores, in ``.table.scores``, and each study's status and the notices, in ``.tally``.

    Example:
        >>> result = kneekit.predict("data", "package", "predictions.csv")
        >>> result.table.scores["ACL"].nlargest(5)
    """
    settings, packages = InferenceSettings(**options), as_list(package)
    inputs = [*(data.folders if isinstance(data, Cache) else [data]), *packages, settings.only, settings.corrections]
    pictures = {uid: _picture_path(Path(out or "predictions"), uid) for uid in as_list(settings.explain)}
    for path in filter(None, (out, *pictures.values())):
        check_output(path, inputs)
    if settings.locations is not None:
        check_output(settings.locations, [*inputs, out, *pictures.values()])
    job = PredictionJob(data, packages, settings)
    unknown = sorted(pictures.keys() - job.input.uids)
    if unknown:
        raise DataError(f"{job.input.name}: has no study {some_of(unknown)} to explain. Give its StudyInstanceUID.")

    locates = settings.locations is not None
    finder = HotspotFinder(job.stored, settings.device, needs_cells=locates) if locates or pictures else None

    figures: list[Path] = []
    places: list[tuple[object, ...]] = []
    with (
        job.running() as studies,
        earlier_table_hidden(out) as about_outputs,
        earlier_table_hidden(settings.locations) as about_locations,
    ):
        for study in studies:
            picture = pictures.get(study.decoded.uid)
            evidence = finder.evidence(study) if finder and (locates or picture) else None
            if evidence and locates:
                places += evidence.location_rows()
            if evidence and picture:
                about_outputs += _explain(evidence, picture)
                figures.append(picture)
        table = job.table()
        if out is not None:
            about_outputs += save_labels(out, table)
        if settings.locations is not None:
            sidecar = Sidecar(made_by="predict --locations", status=job.tally.status)
            about_locations += write_table_output(settings.locations, LOCATION_COLUMNS, places, sidecar)
    job.tally.notices += about_outputs + about_locations
    return PredictResult(table, job.tally, len(job.members), job.combine, job.devices, figures, job.engines)


def _explain(evidence: StudyHotspots, path: Path) -> list[Notice]:
    from kneekit.plots.figures import save_figure
    from kneekit.plots.heat_maps import heat_maps

    image, name = evidence.member.member.recipe.image, evidence.member.name
    return save_figure(heat_maps(evidence.images, image, evidence.prediction, evidence.hotspots, name), path)


def _picture_path(out: Path, uid: str) -> Path:
    return out.with_name(f"{out.stem}.explain.{re.sub(r'[^0-9A-Za-z.-]', '_', uid)[:100]}.png")
