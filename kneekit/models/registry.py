"""The parts that a recipe can name: encoders, heads and augmentations.

A name is all that a recipe or a package can give, so neither can run code that the user has not installed.
A part is imported only when it is named, so a broken plug-in affects only the recipes that use it.
"""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from traceback import walk_tb
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, Field

from kneekit.errors import KneekitError, ModelError, did_you_mean
from kneekit.recipe import PART_NAME

Kind: TypeAlias = Literal["encoder", "head", "augmentation"]
PartClass = TypeVar("PartClass", bound=type)

ENTRY_POINT_GROUP = "kneekit.parts"
"""Its entries are named ``<kind>.<name>``, as below."""
_BUILT_IN = {
    "encoder.small_cnn": "kneekit.models.encoders.small_cnn:SmallCnnEncoder",
    "head.linear": "kneekit.models.heads.linear:LinearHead",
    "head.slots": "kneekit.models.heads.slots:SlotHead",
    "head.spatial": "kneekit.models.heads.spatial:SpatialHead",
    "head.windows": "kneekit.models.heads.windows:WindowHead",
    "augmentation.affine": "kneekit.models.augmentations.affine:Affine",
    "augmentation.intensity": "kneekit.models.augmentations.intensity:Intensity",
}
_BASE_CLASSES = {
    "encoder": "kneekit.models.encoders:Encoder",
    "head": "kneekit.models.heads:Head",
    "augmentation": "kneekit.models.augmentations:Augmentation",
}
BUILD_RULE = (
    "A part must be built without the network or your own files, since a package holds all its weights. An encoder may "
    "load weights only if spec.pretrained is true."
)
_registered: dict[str, type] = {}


class MissingPartError(ModelError):
    """No part has the name."""


class PartBuildError(ModelError):
    """A part's own code failed while the part was built."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem = problem


class Plugin(BaseModel, frozen=True):
    """A part that is not kneekit's own, and where it came from."""

    kind: Kind
    name: str = Field(pattern=PART_NAME)
    distribution: str = Field(default="", pattern=r"^[\w.-]*$")
    """Empty if the part was registered by a call."""
    version: str = Field(default="", pattern=r"^[\w.!+-]*$")

    @property
    def source(self) -> str:
        if self.distribution:
            return f"the plug-in {self.distribution} {self.version}"
        return f"a call of kneekit.register_{self.kind}"


@dataclass(frozen=True)
class ModelPart:
    kind: Kind
    name: str
    cls: type
    plugin: Plugin | None = None
    """None for one of kneekit's own."""

    def build(self, given: object, options: Mapping[str, object]) -> Any:
        """``cls(given, **options)``, with one plain message for whatever goes wrong."""
        parameters = list(inspect.signature(self.cls).parameters.values())[1:]
        known = [parameter.name for parameter in parameters]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            for option in sorted(options.keys() - known):
                hint = did_you_mean(option, known) or f" Its options are: {', '.join(known) or 'none'}."
                raise ModelError(f"The {self.kind} '{self.name}' has no option '{option}'.{hint}")
        try:
            return self.cls(given, **options)
        except KneekitError:
            raise
        except Exception as error:  # a plug-in can raise anything
            remedy = BUILD_RULE if isinstance(error, OSError) else "Check its options, or fix its code."
            raise PartBuildError(f"{self} cannot be built ({located(error, self.cls)}).", remedy) from error

    def __str__(self) -> str:
        return f"The {self.kind} '{self.name}'" + (f", from {self.plugin.source}," if self.plugin else "")


def register_encoder(name: str, encoder: PartClass) -> PartClass:
    """Let recipes name an encoder in ``model.encoder``, in this process.

    Args:
        name: Letters, digits, ``_`` and ``-``. No other encoder, timm's included, may have it.
        encoder: A subclass of :class:`kneekit.Encoder`.

    Returns:
        The class.

    Example:
        >>> kneekit.register_encoder("my_net", MyNet)
        >>> kneekit.train("cache", "package", labels="labels.csv", overrides={"model.encoder": "my_net"})
    """
    return _register("encoder", name, encoder)


def register_head(name: str, head: PartClass) -> PartClass:
    """Let recipes name a head in ``model.head``, in this process.

    Args:
        name: Letters, digits, ``_`` and ``-``. No other head may have it.
        head: A subclass of :class:`kneekit.Head`.

    Returns:
        The class.

    Example:
        >>> kneekit.register_head("my_head", MyHead)
    """
    return _register("head", name, head)


def register_augmentation(name: str, augmentation: PartClass) -> PartClass:
    """Let recipes name an augmentation in ``augment.parts``, in this process.

    Args:
        name: Letters, digits, ``_`` and ``-``. No other augmentation may have it.
        augmentation: A subclass of :class:`kneekit.Augmentation`.

    Returns:
        The class.

    Example:
        >>> kneekit.register_augmentation("cutout", Cutout)
    """
    return _register("augmentation", name, augmentation)


def _register(kind: Kind, name: str, cls: PartClass) -> PartClass:
    """A class may take the place of one with its own name, as when a notebook's cell is run again."""
    if not re.fullmatch(PART_NAME, name):
        raise ModelError(f"'{name}' cannot name a part. Use letters, digits, _ and -, and begin with a letter.")
    _check_class(ModelPart(kind, name, cls))
    holders = {entry.value: _source(kind, name, entry) for entry in _entries(kind, name)}
    earlier = _registered.get(f"{kind}.{name}")
    if earlier is not None:
        holders[_path(earlier)] = f"an earlier call, with {earlier.__qualname__}"
    holders.pop(_path(cls), None)
    if holders:
        raise ModelError(f"There is already a {kind} '{name}', from {', '.join(holders.values())}. Use another name.")
    _registered[f"{kind}.{name}"] = cls
    return cls


def part_names(kind: Kind) -> list[str]:
    keys = {*_BUILT_IN, *_registered, *entry_points(group=ENTRY_POINT_GROUP).names}
    return sorted(key.removeprefix(f"{kind}.") for key in keys if key.startswith(f"{kind}."))


def find_part(kind: Kind, name: str) -> ModelPart:
    entries = _entries(kind, name)
    if len(entries) > 1:
        sources = " and ".join(_source(kind, name, entry) for entry in entries)
        raise ModelError(f"There are two {kind}s named '{name}', from {sources}. Uninstall or rename a plug-in.")
    if entries:
        return _load(kind, name, entries[0])
    if f"{kind}.{name}" in _registered:
        return ModelPart(kind, name, _registered[f"{kind}.{name}"], Plugin(kind=kind, name=name))
    known = part_names(kind)
    raise MissingPartError(
        f"There is no {kind} '{name}'.{did_you_mean(name, known)} Name one of {', '.join(known)}, or install the "
        "plug-in that has it."
    )


def one_line(error: BaseException) -> str:
    """Another library's error, short enough for a message."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def located(error: BaseException, cls: type) -> str:
    """:func:`one_line`, and the last line that ran in the file of a part's class, or else in that of a parent class."""
    frames = list(walk_tb(error.__traceback__))
    for module in (each.__module__ for each in cls.__mro__ if not each.__module__.startswith("torch.")):
        for frame, line in reversed(frames):
            if frame.f_globals.get("__name__") == module:
                return f"{one_line(error)}, at {frame.f_code.co_filename}:{line}"
    return one_line(error)


def _entries(kind: Kind, name: str) -> list[EntryPoint]:
    key = f"{kind}.{name}"
    own = [EntryPoint(key, _BUILT_IN[key], ENTRY_POINT_GROUP)] if key in _BUILT_IN else []
    return [*own, *entry_points(group=ENTRY_POINT_GROUP, name=key)]


def _plugin(kind: Kind, name: str, entry: EntryPoint) -> Plugin | None:
    if entry.dist is None:
        return None
    return Plugin(kind=kind, name=name, distribution=entry.dist.name, version=entry.dist.version)


def _source(kind: Kind, name: str, entry: EntryPoint) -> str:
    plugin = _plugin(kind, name, entry)
    return plugin.source if plugin else "kneekit itself"


def _load(kind: Kind, name: str, entry: EntryPoint) -> ModelPart:
    try:
        part = ModelPart(kind, name, entry.load(), _plugin(kind, name, entry))
    except (Exception, SystemExit) as error:  # importing a plug-in can raise anything
        raise ModelError(
            f"The {kind} '{name}', from {_source(kind, name, entry)}, cannot be imported ({one_line(error)}). Fix its "
            "code, or install it again."
        ) from error
    _check_class(part)
    return part


def _check_class(part: ModelPart) -> None:
    base = EntryPoint(part.kind, _BASE_CLASSES[part.kind], ENTRY_POINT_GROUP).load()
    if not (isinstance(part.cls, type) and issubclass(part.cls, base)):
        raise ModelError(f"{part} is not a subclass of kneekit.{base.__name__}. Give the class itself.")


def _path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
