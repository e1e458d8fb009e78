"""An exported member, run by ONNX Runtime on the CPU. Neither torch nor the member's plug-ins are needed."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import PackageError
from kneekit.models.registry import one_line
from kneekit.models.sampling import AllWindows, OneWindowASlot, SlotPixels, Window, WindowSampler
from kneekit.models.study_prediction import LookAnswer, PendingPredictions, StudyPrediction, average_looks
from kneekit.packages.export.files import MemberExport, SamplerName, record_path, unusable
from kneekit.packages.export.graphs import open_session
from kneekit.packages.manifest import Member
from kneekit.packages.probe import MODEL_TOLERANCE, PROBE_FEATURES, answer_distance, probe_rows
from kneekit.parallel import usable_cores
from kneekit.recipe import PredictSettings

SAMPLERS: dict[SamplerName, type[WindowSampler]] = {"all_windows": AllWindows, "one_window_a_slot": OneWindowASlot}
PIXELS_A_PASS = 336**2  # of one pass through the encoder. Each core takes a pass, which should fit in its cache.
# Another processor rounds some activations the other way, so INT8's error there is of the same size but not the same.
INT8_FINGERPRINT_MARGIN = 3


class OnnxScorer:
    """A :class:`Scorer`. No pass mixes two studies: INT8 scales each pass by its range, and they would interact."""

    def __init__(self, member: Member, export: MemberExport, *, int8: bool = False) -> None:
        self.sampler = SAMPLERS[export.sampler](member.recipe)
        self.windows_a_pass = max(1, PIXELS_A_PASS // member.recipe.image.size**2)
        self._member = member
        self._encoder = open_session(export.graphs["encoder-int8" if int8 else "encoder"])
        self._head = open_session(export.graphs["head"])
        self._threads = _thread_count()

    def start(self, studies: Sequence[SlotPixels], settings: PredictSettings) -> PendingPredictions:
        looks = [self.sampler.for_prediction(pixels, settings.groups) for pixels in studies]
        images = [_cut([window for row in rows for window in row]) for rows in looks]
        size = self.windows_a_pass
        passes = [[own[first : first + size] for first in range(0, len(own), size)] for own in images]
        with ThreadPoolExecutor(self._threads) as pool:  # whole passes share the cores better than single layers do
            encoded = pool.map(self.encode, [part for own in passes for part in own])
            predictions = [
                self._study(rows, own, np.concatenate(list(islice(encoded, len(parts)))), settings)
                for rows, own, parts in zip(looks, images, passes, strict=True)
            ]
        return PendingPredictions(lambda: predictions)

    def encode(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """What the member's ``Encoder`` gives."""
        features: NDArray[np.float32] = self._encoder.run(None, {"images": images})[0]
        return features

    def decide(self, row: Sequence[Window], images: NDArray[np.uint8], features: NDArray[np.float32]) -> LookAnswer:
        """The head's answer to one look."""
        given = {
            "features": features,
            "images": images,
            "slot": np.array([window.slot for window in row], np.int64),
            "position": np.array([window.position for window in row], np.float32),
        }
        outputs = self._head.run(None, {each.name: given[each.name] for each in self._head.get_inputs()})
        return LookAnswer(row, features.reshape(len(row), -1, features.shape[-1]).mean(1), *outputs)

    def fingerprint_distance(self) -> float:
        """How far it answers the fingerprint's studies otherwise than the member did when it was trained."""
        logits, some_features = [], []
        for row in probe_rows(self._member.recipe):
            images = _cut(row)
            features = self.encode(images)
            logits += self.decide(row, images, features).logits.tolist()
            some_features += features.reshape(len(row), -1)[:, :PROBE_FEATURES].flatten().tolist()
        return answer_distance(logits + some_features, self._member.model_fingerprint)

    def _study(
        self,
        rows: Sequence[Sequence[Window]],
        images: NDArray[np.uint8],
        features: NDArray[np.float32],
        settings: PredictSettings,
    ) -> StudyPrediction:
        ends = np.cumsum([len(row) for row in rows[:-1]], dtype=int)
        answers = list(map(self.decide, rows, np.split(images, ends), np.split(features, ends)))
        return average_looks(answers, self._member.findings, self._member.recipe.image.view_names, settings)


def checked_scorer(folder: Path, member: Member, export: MemberExport, *, int8: bool) -> OnnxScorer:
    """The export must answer the member's own fingerprint, here and with this version of ONNX Runtime."""
    where, tolerance = record_path(folder, member), MODEL_TOLERANCE
    if int8 and export.int8_trial:
        tolerance += INT8_FINGERPRINT_MARGIN * export.int8_trial.fingerprint_distance
    try:
        scorer = OnnxScorer(member, export, int8=int8)
        distance = scorer.fingerprint_distance()
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise PackageError(unusable(folder, where, f"has a model that cannot be run ({one_line(error)})")) from error
    if distance > tolerance:
        raise PackageError(
            unusable(
                folder,
                where,
                f"does not answer the fingerprint of {member.name}, a fixed test input, as that member does",
            )
        )
    return scorer


def _cut(windows: Sequence[Window]) -> NDArray[np.uint8]:
    return np.stack([window.volume[window.slices] for window in windows])


def _thread_count() -> int:
    """``OMP_NUM_THREADS`` limits it, as it does torch's."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(limit)) if limit.isdecimal() else usable_cores()
