"""Finding an encoder's tensors in a weights file, and judging how well they fit it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from kneekit.errors import ModelError, count_of, some_of
from kneekit.models.encoders.layouts import LAYOUTS, Weights
from kneekit.models.encoders.sources import NO_PICKLE
from kneekit.notices import Code, Notice

LEAST_SHARE = 0.5  # of an encoder's tensors; a file with fewer is another model's, or is laid out in an unknown way

Shapes: TypeAlias = dict[str, tuple[int, ...]]

_WRAPPERS = re.compile(r"((module|model|backbone|encoder|teacher|_orig_mod|net|network|state_dict|visual\.trunk)\.)+")
_A_MEMBERS = re.compile(r"(^|\.)encoder\.std$")  # where a member or a checkpoint keeps its normalisation
_AVERAGED_COPY = re.compile(r"teacher|ema", re.IGNORECASE)
_NO_PART_OF_AN_ENCODER = re.compile(
    r"(^|\.)(\w*head\w*|fc|classif\w*|\w*logits?\w*|pooler|mask_token|num_batches_tracked)(\.|$)", re.IGNORECASE
)


@dataclass(frozen=True)
class FoundWeights:
    """The part of a file that is meant for a backbone."""

    file: Path
    tensors: Weights
    """Under the backbone's names, as far as those could be told."""
    prefix: str = ""
    """What their names begin with in the file."""
    others: tuple[str, ...] = ()
    """The file's tensors without that prefix, such as a text encoder's or a student's."""


def read_weights(file: Path) -> Weights:
    """All the tensors of a safetensors file. Nothing is ever unpickled."""
    try:
        weights = load_file(file)
    except SafetensorError as error:
        raise ModelError(f"{file}: is not a safetensors file ({error}). {NO_PICKLE}") from error
    if not weights:
        raise ModelError(f"{file}: holds no tensors. Check model.weights.")
    return weights


def find_weights(file: Path, backbone: nn.Module) -> FoundWeights:
    """Try each prefix of the file's names with each known layout, and take what has most of the backbone's names.

    Of two whole copies, a teacher or a running average is taken, since that is the one that its makers use.
    """
    weights, names = read_weights(file), set(_tensor_names(backbone))
    if any(_A_MEMBERS.search(name) for name in weights):
        raise ModelError(
            f"{file}: is a model that kneekit trained. To go on from it, pass its package as --init, which keeps the "
            "studies that it has seen out of the holdout."
        )
    sizes = Counter(prefix for name in weights for prefix in _prefixes(name))
    prefixes = [prefix for prefix, size in sizes.items() if size >= LEAST_SHARE * len(names)]
    prefixes.sort(key=lambda prefix: (bool(prefix), not _AVERAGED_COPY.search(prefix), len(prefix), prefix))
    readings = ((prefix, layout(_under(prefix, weights))) for prefix in prefixes for layout in LAYOUTS)
    prefix, tensors = max(readings, key=lambda reading: len(names & reading[1].keys()), default=("", weights))
    if len(names & tensors.keys()) < LEAST_SHARE * len(names):
        # timm knows many authors' own layouts, but not behind the wrappers of a training script.
        wrappers = [prefix for prefix in sizes if _WRAPPERS.fullmatch(prefix) and 2 * sizes[prefix] > len(weights)]
        prefix = max(wrappers, key=len, default="")
        tensors = _under(prefix, weights)
    return FoundWeights(file, tensors, prefix, tuple(name for name in weights if not name.startswith(prefix)))


def _prefixes(name: str) -> list[str]:
    return ["", *(name[: dot.end()] for dot in re.finditer(r"\.", name))]


def _under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def _tensor_names(backbone: nn.Module) -> list[str]:
    return [name for name in backbone.state_dict() if not name.endswith("num_batches_tracked")]


def shapes_of(tensors: Mapping[str, object]) -> Shapes:
    """A state dict may also hold what is no tensor, or has no shape yet."""
    return {
        name: tuple(own.shape)
        for name, own in tensors.items()
        if isinstance(own, Tensor) and not nn.parameter.is_lazy(own)
    }


def refuse_other_shapes(file: Path, given: Shapes, needed: Shapes, channels: int) -> None:
    """Explain a load that has failed, if shapes are the cause. It is not asked before, as some layers adapt theirs."""
    misfits = [name for name, shape in needed.items() if given.get(name, shape) != shape]
    if not misfits:
        return
    first_layer = next((name for name, shape in needed.items() if len(shape) == 4 and shape[1] == channels), "")
    name, remedy = misfits[0], "Check model.weights, model.encoder and any model.encoder_options."
    if first_layer in misfits and len(given[first_layer]) == 4 and given[first_layer][1] != channels:
        name, made_for = first_layer, given[first_layer][1]
        window = (
            f"The file's first layer takes {count_of(made_for, 'channel')}, and the encoder's takes model.window, "
            f"which is {channels}. Set model.window={made_for}."
        )
        remedy = window if len(misfits) == 1 else f"{window} {remedy}"
    others = f" The shapes of {count_of(len(misfits) - 1, 'other tensor')} differ too." if len(misfits) > 1 else ""
    raise ModelError(
        f"{file}: does not fit the encoder. {name} has the shape {given[name]} in the file, and {needed[name]} in the "
        f"encoder.{others} {remedy}"
    )


@dataclass
class KeyMatch:
    """The names on which a weights file and a backbone differ, and the shapes that each has."""

    missing: set[str] = field(default_factory=set)
    unused: set[str] = field(default_factory=set)
    given: Shapes = field(default_factory=dict)
    needed: Shapes = field(default_factory=dict)

    def notices(self, backbone: nn.Module, found: FoundWeights) -> list[Notice]:
        """Refuse a file that leaves most of the encoder random, and count every other difference that matters."""
        names = _tensor_names(backbone)
        missing = [name for name in names if name in self.missing]
        if len(missing) > (1 - LEAST_SHARE) * len(names):
            raise ModelError(
                f"{found.file}: has {len(names) - len(missing) or 'none'} of the encoder's {len(names)} tensors, so "
                f"training would start from random ones. Its tensors have names like {some_of(found.tensors, 1)}, and "
                f"the encoder's like {some_of(missing, 1)}. Check model.weights and model.encoder."
            )
        zero_biases = {name for name, tensor in found.tensors.items() if name.endswith("bias") and not tensor.any()}
        unused = sorted(name for name in self.unused - zero_biases if not _NO_PART_OF_AN_ENCODER.search(name))
        others = [name for name in found.others if not _NO_PART_OF_AN_ENCODER.search(name)]
        differences = (
            (missing, f"lacks {len(missing)} of the encoder's {len(names)} tensors, which start untrained"),
            (
                unused,
                f"has {count_of(len(unused), 'tensor')} that the encoder has no place for; is it another model's?",
            ),
            (others, f"holds more than this encoder; only the tensors under '{found.prefix}' are used"),
        )
        return [Notice(Code.PARTIAL_WEIGHTS, said, "model.weights", some_of(own)) for own, said in differences if own]


@contextmanager
def recording_key_match() -> Iterator[KeyMatch]:
    """Record what does not match when a module that is made in this block is loaded, which timm keeps to itself."""
    match, watched = KeyMatch(), set()

    def record(module: nn.Module, keys: Any) -> None:
        match.missing.update(keys.missing_keys)
        match.unused.update(keys.unexpected_keys)
        keys.missing_keys.clear()  # so that a strict load is judged by the same rule
        keys.unexpected_keys.clear()

    def record_shapes(module: nn.Module, tensors: Weights, prefix: str, *_: object) -> None:
        if not prefix:  # the whole backbone
            match.given, match.needed = shapes_of(tensors), shapes_of(module.state_dict())

    def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
        if parent not in watched:
            watched.add(parent)
            hooks.enter_context(parent.register_load_state_dict_post_hook(record))
            hooks.enter_context(parent.register_load_state_dict_pre_hook(record_shapes))

    with ExitStack() as hooks, register_module_module_registration_hook(watch):
        yield match
