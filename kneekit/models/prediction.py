"""A torch model's probabilities for whole studies. Validation and prediction both come here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kneekit.models.devices import HostCopies, autocast
from kneekit.models.network import KneeModel
from kneekit.models.sampling import SlotPixels
from kneekit.models.study_prediction import LookAnswer, PendingPredictions, StudyPrediction, average_looks
from kneekit.models.uploads import VolumeUploads
from kneekit.recipe import PredictSettings

# The pixels of one pass through the encoder: few enough for a CPU's cache, and for 4 GB of a GPU's memory.
PIXELS_A_PASS = {"cpu": 3 * 336**2, "cuda": 128 * 336**2}
PASS_SIZES = {"cuda": 8}  # how many different batch sizes the encoder may see; elsewhere, any


def predict_studies(
    model: KneeModel,
    studies: Sequence[SlotPixels],
    settings: PredictSettings | None = None,
    dtype: torch.dtype = torch.float32,
) -> list[StudyPrediction]:
    """Read a few studies in one batch, in mixed precision unless ``dtype`` is fp32, and wait for the answers."""
    return TorchScorer(model, dtype).start(studies, settings or model.recipe.predict).result()


class TorchScorer:
    """A :class:`Scorer` for a torch model. A study whose answer is not finite in half precision is redone in fp32."""

    def __init__(
        self,
        model: KneeModel,
        autocast_to: torch.dtype = torch.float32,
        half_copy: KneeModel | None = None,
        uploads: VolumeUploads | None = None,
    ) -> None:
        """``model`` has fp32 weights. For half precision, give either ``autocast_to`` or a ``half_copy`` of it."""
        self.sampler = model.sampler
        self._in_fp32, self._autocast_to = model.eval(), autocast_to
        self._model = model if half_copy is None else half_copy.eval()
        self._uploads = uploads or VolumeUploads(model.device)

    def start(self, studies: Sequence[SlotPixels], settings: PredictSettings) -> PendingPredictions:
        """All together or, if the device runs out of memory, each study alone and in ever smaller passes."""
        together = self._attempt(studies, settings, windows_a_pass(self._model))
        pending = together or PendingPredictions(lambda: [self._alone(study, settings) for study in studies])

        def result() -> list[StudyPrediction]:
            pairs = zip(studies, pending.result(), strict=True)
            return [self._redone_if_overflowed(study, settings, prediction) for study, prediction in pairs]

        return replace(pending, result=result)

    def _redone_if_overflowed(
        self, study: SlotPixels, settings: PredictSettings, prediction: StudyPrediction
    ) -> StudyPrediction:
        was_in_fp32 = self._model is self._in_fp32 and self._autocast_to == torch.float32
        if prediction.is_finite or was_in_fp32 or not prediction.windows:
            return prediction
        (again,) = predict_studies(self._in_fp32, [study], settings)
        return replace(again, redone_in_fp32=True, out_of_memory=prediction.out_of_memory or again.out_of_memory)

    def _alone(self, study: SlotPixels, settings: PredictSettings) -> StudyPrediction:
        most = windows_a_pass(self._model)
        for windows in dict.fromkeys(max(1, most >> halvings) for halvings in range(1, most.bit_length() + 1)):
            if pending := self._attempt([study], settings, windows):
                return replace(pending.result()[0], out_of_memory=True)
        findings = self._model.findings
        no_attention = np.zeros((len(findings), 0), np.float32)
        return StudyPrediction(findings, np.full(len(findings), np.nan), [], no_attention, out_of_memory=True)

    def _attempt(
        self, studies: Sequence[SlotPixels], settings: PredictSettings, most: int
    ) -> PendingPredictions | None:
        """None if the device has too little memory, which torch knows at once: it allocates on the host's side."""
        with suppress(torch.OutOfMemoryError), torch.cuda.device_of(self._model.encoder.mean):
            return self._launch(studies, settings, most)
        torch.cuda.empty_cache()  # only here, where the error no longer holds on to the failed pass's tensors
        return None

    @torch.inference_mode()
    def _launch(self, studies: Sequence[SlotPixels], settings: PredictSettings, most: int) -> PendingPredictions:
        model, image = self._model, self._model.recipe.image
        looks = [self.sampler.for_prediction(pixels, settings.groups) for pixels in studies]
        bag = self._uploads.bag([row for rows in looks for row in rows], image)
        with autocast(model.device, self._autocast_to):
            features = encode_in_passes(model, bag.images, most)
        output = model.decide(features, bag)
        by_window = features.reshape(len(features), -1, features.shape[-1]).mean(1, dtype=torch.float32)
        by_row = [bag.padded(by_window), output.logits, output.attention]
        copies = HostCopies(by_row if output.cells is None else [*by_row, output.cells])

        def result() -> list[StudyPrediction]:
            padded = zip(*copies.arrays(), strict=True)
            predictions = []
            for rows in looks:
                answers = []
                for row in rows:
                    row_features, logits, *weights = next(padded)
                    unpadded = (each[:, : len(row)] for each in weights)
                    answers.append(LookAnswer(row, row_features[: len(row)], logits, *unpadded))
                predictions.append(average_looks(answers, model.findings, image.view_names, settings))
            return predictions

        return PendingPredictions(result, copies.have_arrived)


def windows_a_pass(model: KneeModel) -> int:
    return max(1, PIXELS_A_PASS.get(model.device.type, PIXELS_A_PASS["cpu"]) // model.recipe.image.size**2)


def encode_in_passes(model: KneeModel, images: Tensor, most: int) -> Tensor:
    """cuDNN plans anew for each batch size, at more than a pass's cost, so a GPU sees few sizes."""
    sizes = PASS_SIZES.get(images.device.type, most)
    unit = max(1, most // sizes)
    features = []
    for part in torch.split(images, min(most, sizes * unit)):
        filler = part.new_zeros(-len(part) % unit, *part.shape[1:])
        features.append(model.encoder(torch.cat([part, filler]) if len(filler) else part)[: len(part)])
    return torch.cat(features)
