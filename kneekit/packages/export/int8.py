"""An encoder in 8-bit integers, and the trial that decides whether it is kept.

How much rounding harms a network depends on the images, so only real studies can show that it does not. Made-up
images could only refute it. A trial therefore needs the user's own, and without them the export stays in fp32.
"""

import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from kneekit.models.sampling import SlotPixels
from kneekit.packages.export.files import Int8Trial, MemberExport
from kneekit.packages.export.graphs import shareable_bytes
from kneekit.packages.export.libraries import quiet_libraries
from kneekit.packages.export.scorer import OnnxScorer
from kneekit.packages.manifest import Member

MIN_STUDIES = 8  # fewer say too little of how far studies lie apart, against which the errors are measured
MIN_SPEED_RATIO = 1.15  # a smaller gain is within the noise of timing, and not worth any error
MAX_SHIFT = 0.02  # of any probability: too little to change how a reader takes it
# Where scores are normal within each class, noise of the share r costs at most about 0.2 r^2 of AUC: here, 0.001.
MAX_NOISE_SHARE = 0.07
_SUREST = 1e-12  # nearer to 1 than this, a probability no longer holds its logit exactly
_WORST = 1e9  # stands for an infinite figure, which JSON cannot hold


def has_linear_layers(export: MemberExport) -> bool:
    """Only these gain from INT8. ONNX Runtime's convolutions are faster in fp32."""
    graph = onnx.ModelProto.FromString(export.graphs["encoder"]).graph
    weights = {tensor.name for tensor in graph.initializer}
    return any(node.op_type == "MatMul" and node.input[1] in weights for node in graph.node)


def without_int8(export: MemberExport, trial: Int8Trial | None = None) -> MemberExport:
    return MemberExport(export.sampler, {"encoder": export.graphs["encoder"], "head": export.graphs["head"]}, trial)


def after_int8_trial(member: Member, export: MemberExport, studies: Iterable[SlotPixels]) -> MemberExport | None:
    """The export with an INT8 encoder if that passes on these studies, and else without. None if they are too few."""
    candidate = replace(export, graphs={**export.graphs, "encoder-int8": _quantised(export.graphs["encoder"])})
    trial = _run_trial(member, candidate, studies)
    if trial is None:
        return None
    return without_int8(export, trial) if _objections(trial) else replace(candidate, int8_trial=trial)


def verdict(trial: Int8Trial) -> str:
    """The trial in words."""
    if objections := _objections(trial):
        return f"INT8 {' and '.join(objections)}"
    return (
        f"INT8 was {trial.speed_ratio:.1f} times as fast, could move a probability by at most "
        f"{trial.largest_shift:.4f} ({MAX_SHIFT} is allowed), and had {_noise(trial)}"
    )


def _objections(trial: Int8Trial) -> list[str]:
    """Why INT8 is not kept; nothing if it is."""
    if max(trial.largest_shift, trial.fingerprint_distance) == _WORST:
        return ["gave answers that are not finite"]
    objections = []
    if trial.speed_ratio < MIN_SPEED_RATIO:
        objections.append(f"was only {trial.speed_ratio:.2f} times as fast ({MIN_SPEED_RATIO} is needed)")
    if trial.largest_shift > MAX_SHIFT:
        objections.append(f"could move a probability by {trial.largest_shift:.4f} ({MAX_SHIFT} is allowed)")
    if trial.noise_share > MAX_NOISE_SHARE:
        objections.append(f"had {_noise(trial)}")
    return objections


def _noise(trial: Int8Trial) -> str:
    if trial.noise_share == _WORST:
        return "errors that cannot be judged, as all the studies got the same answer"
    return f"errors of {trial.noise_share:.1%} of the spread between studies ({MAX_NOISE_SHARE:.0%} is allowed)"


def _quantised(encoder: bytes) -> bytes:
    """Activations are scaled as they come, so nothing of the trial's studies is stored.

    Weights get seven bits: with eight, sums overflow on processors without VNNI, and a trial on one machine would say
    nothing of another.
    """
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, quiet_libraries():
        file = Path(folder) / "encoder.onnx"
        model = onnx.ModelProto.FromString(encoder)
        quantize_dynamic(model, file, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        return shareable_bytes(onnx.load(file))


def _run_trial(member: Member, export: MemberExport, studies: Iterable[SlotPixels]) -> Int8Trial | None:
    """Both encoders read each study in turn, as ``predict`` would."""
    scorers = [OnnxScorer(member, export), OnnxScorer(member, export, int8=True)]
    _, fingerprint_distance = (scorer.fingerprint_distance() for scorer in scorers)  # which also warms both up
    learned = np.isin(member.findings, member.unlearned, invert=True)
    seconds, answers = np.zeros(2), []
    for pixels in studies:
        both = []
        for index, scorer in enumerate(scorers):
            started = time.process_time()
            (prediction,) = scorer.start([pixels], member.recipe.predict).result()
            seconds[index] += time.process_time() - started
            both.append(prediction.probabilities[learned])
        answers.append(both)
    if len(answers) < MIN_STUDIES:
        return None
    in_fp32, in_int8 = np.swapaxes(answers, 0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Int8Trial(
            studies=len(answers),
            speed_ratio=_finite(seconds[0] / seconds[1]),
            largest_shift=_finite(largest_shift(in_fp32, in_int8)),
            noise_share=_finite(noise_share(in_fp32, in_int8)),
            fingerprint_distance=_finite(fingerprint_distance),
        )


def largest_shift(exact: NDArray[np.float64], rounded: NDArray[np.float64]) -> float:
    """How far the largest error of a logit would move a probability near 0.5, where the sigmoid's slope is a quarter.

    The probabilities' own differences would hide the errors wherever the model is sure, as on its training studies.
    """
    return float(np.abs(_logits(rounded) - _logits(exact)).max() / 4)


def noise_share(exact: NDArray[np.float64], rounded: NDArray[np.float64]) -> float:
    """What reorders studies, which small shifts can do if the studies lie close. Both are ``(studies, findings)``."""
    errors = _logits(rounded) - _logits(exact)
    return float(np.sqrt(np.mean(errors.var(axis=0) / _logits(exact).var(axis=0))))


def _logits(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    clipped = np.clip(probabilities, _SUREST, 1 - _SUREST)
    return np.log(clipped / (1 - clipped))


def _finite(figure: float) -> float:
    return float(figure) if np.isfinite(figure) else _WORST
