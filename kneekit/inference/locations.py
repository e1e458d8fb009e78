"""``predict --locations`` and ``--explain``: each finding's strongest places, and where they lie in the patient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kneekit.errors import PackageError
from kneekit.findings import STUDY_UID
from kneekit.imaging.study import StudyImages
from kneekit.inference.replica import Predicted
from kneekit.models.study_prediction import StudyPrediction
from kneekit.packages.checks import StoredMember, require_plugins_installed

if TYPE_CHECKING:
    from kneekit.models.hotspots import Hotspot
    from kneekit.models.network import KneeModel

LOCATION_COLUMNS = (
    *(STUDY_UID, "finding", "SeriesInstanceUID", "SOPInstanceUID", "x_mm", "y_mm", "z_mm", "weight"),
    *("frame", "row", "column"),
)


@dataclass(frozen=True)
class StudyHotspots:
    """What one member sees in one study."""

    member: StoredMember
    images: StudyImages
    prediction: StudyPrediction
    hotspots: "dict[str, list[Hotspot]]"

    def location_rows(self) -> Iterator[tuple[object, ...]]:
        """In the order of ``LOCATION_COLUMNS``. What the files do not say is None."""
        for finding, hotspots in self.hotspots.items():
            for spot in hotspots:
                point = self.images.source_maps[spot.view].locate(spot.slice_index, spot.down_px, spot.across_px)
                lps_mm = [round(at, 2) for at in point.lps_mm] if point.lps_mm else [None] * 3
                source = self.images.uid, finding, point.series_uid, point.sop_uid
                pixel = point.frame + 1, round(point.row), round(point.column)
                is_nifti = point.lps_mm and not point.sop_uid  # whose axes are read in another order than the file's
                yield *source, *lps_mm, round(spot.weight, 4), *([None] * 3 if is_nifti else pixel)


class HotspotFinder:
    """Gradients need torch, so this loads models of its own, whichever runtime scores the studies."""

    def __init__(self, stored: Sequence[StoredMember], device: str, *, needs_cells: bool) -> None:
        """With ``needs_cells``, only members whose head attends to cells are asked, and there must be one."""
        from kneekit.models.devices import find_devices
        from kneekit.models.parts import head_part

        for each in stored:
            require_plugins_installed(each.folder, each.member)
        spatial = [each for each in stored if head_part(each.member.recipe).cls.locates()]  # type: ignore[attr-defined]
        if needs_cells and not spatial:
            raise PackageError(
                f"{stored[0].folder}: has no member that can give locations. Train one with model.head=spatial, as the "
                "recipe best does. --explain UID draws heat maps for any head."
            )
        self._members = spatial if needs_cells else [*spatial, *(each for each in stored if each not in spatial)]
        self._device = find_devices(device)[0]
        self._models: dict[str, KneeModel] = {}

    def evidence(self, study: Predicted) -> StudyHotspots | None:
        """By the first member that scored the study, those with cells going first. None if none did."""
        from kneekit.models.hotspots import find_hotspots
        from kneekit.packages.members import build_model

        member = next((each for each in self._members if each.name in study.predictions), None)
        if member is None:
            return None
        if member.name not in self._models:
            self._models[member.name] = build_model(member.folder, member.member, self._device).eval()
        images, prediction = study.decoded.images[member.member.recipe.image], study.predictions[member.name]
        return StudyHotspots(
            member, images, prediction, find_hotspots(self._models[member.name], images.pixels, prediction)
        )
