"""A trial of a head before training. It refuses only what is surely wrong, and names the likely slip."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.bag import make_bag
from kneekit.models.heads import Head, Output
from kneekit.models.network import KneeModel
from kneekit.models.parts import head_part
from kneekit.models.registry import ModelPart, located
from kneekit.models.sampling import Window

_TOLERANCE = 1e-4  # well above rounding in fp32
_SUM_TOLERANCE = 1e-3  # of attention, which may be a sum over thousands of cells
_WILD_SPREAD = 3.0  # of random weights that drive logits far beyond 0 and 1
_WILD_TRIALS = 16


def check_head(model: KneeModel, shape: tuple[int, ...]) -> None:
    """``shape`` is that of one window's features. This draws random numbers, and spoils the head's weights."""
    trial = _Trial(model, shape)
    output, alone = trial.answer(model.head), trial.answer(model.head, first_alone=True)
    _check_repeatable(trial, output)
    _check_attention(trial.part, output.attention)
    _check_padding(trial.part, output, alone)
    _check_weights_are_whole(trial)
    _check_no_sigmoid(trial)


class _Trial:
    """A batch whose first row has one window and is padded, and whose other rows are full."""

    def __init__(self, model: KneeModel, shape: tuple[int, ...]) -> None:
        self.model, self.part, self._shape = model, head_part(model.recipe), shape
        rows = 4 if len(model.findings) == 3 else 3  # or swapping those two axes would go unseen
        volume, slots = np.zeros((1, 1, 1), np.uint8), len(model.recipe.image.view_names)
        full = [Window(number % slots, volume, 0, 1) for number in range(2)]
        self._rows = [full[:1], *[full] * (rows - 1)]
        self._features = torch.randn(sum(map(len, self._rows)), *shape).abs()  # a head may count on an encoder's ReLU

    def answer(self, head: Head, *, first_alone: bool = False) -> Output:
        """With the right shapes."""
        bag = make_bag(self._rows[:1] if first_alone else self._rows)
        with self.own_code():
            output = head(self._features[: len(bag.images)].clone(), bag)
        if not isinstance(output, Output):
            raise ModelError(
                f"{self.part} returns a {type(output).__name__}. Return kneekit.Output(logits, attention, context)."
            )
        (rows, width), findings = bag.present.shape, len(self.model.findings)
        self._check_shape("logits", output.logits, {"rows": rows, "findings": findings})
        self._check_shape("attention", output.attention, {"rows": rows, "findings": findings, "width": width})
        self._check_shape("context", output.context, {"rows": rows, "findings": findings, "any size": None})
        if output.cells is not None:
            grid = dict(zip(("cell rows", "cell columns"), self._shape[:-1], strict=False))
            self._check_shape("cells", output.cells, {"rows": rows, "findings": findings, "width": width, **grid})
        return output

    @contextmanager
    def own_code(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a plug-in can raise anything
            raise ModelError(
                f"{self.part} fails on a trial batch ({located(error, self.part.cls)}). Fix its code, or check its "
                "options in the recipe."
            ) from error

    def _check_shape(self, field: str, given: object, axes: dict[str, int | None]) -> None:
        shape = tuple(given.shape) if isinstance(given, Tensor) else ()
        if len(shape) == len(axes) and all(size in (None, own) for size, own in zip(axes.values(), shape, strict=True)):
            return
        what = f"with the shape {shape}" if isinstance(given, Tensor) else f"as {type(given).__name__}"
        sizes = ", ".join(str(size or name) for name, size in axes.items())
        raise ModelError(
            f"{self.part} gives Output.{field} {what} for a trial batch. Make it a tensor of ({', '.join(axes)}), "
            f"which here is ({sizes})."
        )


def _check_repeatable(trial: _Trial, output: Output) -> None:
    if not _agree(trial.answer(trial.model.head), output):
        raise unrepeatable(trial.part)


def unrepeatable(part: ModelPart) -> ModelError:
    return ModelError(
        f"{part} gives two answers to the same batch in evaluation mode. Draw random numbers and change its state only "
        "if self.training: use nn.Dropout, or pass training=self.training to dropout."
    )


def _check_attention(part: ModelPart, attention: Tensor) -> None:
    """The full rows show whether it is a softmax at all, and the padded one whether it was masked first."""
    padded, full = attention[:1, :, :1].double(), attention[1:].double()
    if not _is_shares(full):
        sums = full.sum(-1)
        found = f"from {full.min():.3g} to {full.max():.3g}, with sums from {sums.min():.3g} to {sums.max():.3g}"
        raise ModelError(
            f"{part} gives an Output.attention that is not weights from 0 to 1 which sum to 1 over a row's windows "
            f"({found}). Return the weights after a softmax over the windows, which are the last axis: softmax(-1)."
            + (" NaN can mean that the mask hides the real windows." if full.isnan().any() else "")
        )
    if not _is_shares(padded):
        raise ModelError(
            f"{part} gives an Output.attention that does not sum to 1 over the real windows of a padded row. Mask "
            "before the softmax: scores.masked_fill(~bag.present[:, None], -torch.inf).softmax(-1)."
        )


def _is_shares(weights: Tensor) -> bool:
    return bool((weights >= -_TOLERANCE).all() and ((weights.sum(-1) - 1).abs() <= _SUM_TOLERANCE).all())


def _check_padding(part: ModelPart, together: Output, alone: Output) -> None:
    """A study must get the same answer alone, and padded to the width of a larger one."""
    if not (alone.logits.isfinite().all() and together.logits[1:].isfinite().all()):
        raise ModelError(
            f"{part} gives NaN or infinite logits for a trial batch, even in rows with no padding. Look for a "
            "division by 0, or the spread of a single window."
        )
    if not torch.allclose(together.logits[0], alone.logits[0], _TOLERANCE, _TOLERANCE):
        raise ModelError(
            f"{part} lets a study's answer depend on the rest of its batch. Mask with bag.present, and take no "
            "sum, mean or softmax across rows."
        )


def _check_weights_are_whole(trial: _Trial) -> None:
    """A head that is built anew and given the weights, as when a package is loaded, must answer as this one does."""
    head, twin = trial.model.head, trial.model.new_head(len(trial.model.findings)).eval()
    for parameter in _learned(head):
        parameter.add_(0.02 * torch.randn_like(parameter))  # a layer that starts at 0 would hide all before it
    with trial.own_code():
        twin.load_state_dict(head.state_dict())
    if not _agree(trial.answer(twin), trial.answer(head)):
        raise unsaved_state(trial.part, head, twin)


def unsaved_state(part: ModelPart, built: nn.Module, twin: nn.Module) -> ModelError:
    """The refusal of a part whose two builds answer differently, although they have the same weights."""
    names = [
        f"self.{path}{'.' * bool(path)}{name}"
        for (path, ours), theirs in zip(built.named_modules(), twin.modules(), strict=False)
        for name, value in (vars(ours) | dict(ours.named_buffers(recurse=False))).items()
        if isinstance(value, Tensor) and not torch.equal(value, getattr(theirs, name, value))
    ]
    where = f" ({', '.join(names)})" if names else ""
    return ModelError(
        f"{part} holds random numbers that are not saved with its weights{where}, so a trained model could not be "
        "loaded again. Wrap a tensor in nn.Parameter, or pass it to self.register_buffer, and keep a list of layers in "
        "an nn.ModuleList."
    )


def _check_no_sigmoid(trial: _Trial) -> None:
    """An untrained head's logits may well lie between 0 and 1. Only probabilities stay there whatever the weights."""
    head, seen = trial.model.head, []
    for _ in range(_WILD_TRIALS):
        for parameter in _learned(head):
            parameter.normal_(0, _WILD_SPREAD)
        try:
            seen.append(trial.answer(head).logits)
        except ModelError:  # a sound head need not work with such weights
            return
        if not ((seen[-1] >= -_SUM_TOLERANCE) & (seen[-1] <= 1 + _SUM_TOLERANCE)).all():
            return
    lowest, highest = torch.stack(seen).aminmax()
    if lowest < 0.05 and highest > 0.95:
        raise ModelError(
            f"{trial.part} gives Output.logits that stay between 0 and 1 whatever its weights, as probabilities do. "
            "Return the scores before any sigmoid or softmax, since kneekit applies the sigmoid itself."
        )


def _learned(head: Head) -> list[nn.Parameter]:
    return [each for each in head.parameters() if each.requires_grad and not nn.parameter.is_lazy(each)]


def _agree(first: Output, second: Output) -> bool:
    """In all that prediction uses. The first row's attention is left out, as what lies on padding means nothing."""
    pairs = (first.logits, second.logits), (first.attention[1:], second.attention[1:])
    return all(torch.allclose(ours, theirs, _TOLERANCE, _TOLERANCE, equal_nan=True) for ours, theirs in pairs)
