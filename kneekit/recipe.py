"""Validated settings. The values, and what each one means, are in ``recipes/baseline.toml``.

Resolved recipes are stored in caches and packages, so a key added here needs a default that keeps the old behaviour.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self, TypeAlias

import webencodings
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kneekit.arguments import as_list
from kneekit.errors import RecipeError, did_you_mean
from kneekit.vocabulary import Plane

DEFAULT_RECIPE = "baseline"
PART_NAME = r"^[A-Za-z][A-Za-z0-9_-]{0,63}$"
SLOT_NAME = r"^[A-Za-z][A-Za-z0-9_]{0,39}$"
CHECKSUM_PREFIX, LOCAL_WEIGHTS = "sha256:", "a local file"
SPEED_SETTINGS = {"train": {"memory_share", "recompute", "compile"}}
"""These decide how fast a model trains, and not what it learns."""
COLOURS = 3  # published normalisations are for red, green and blue
MAX_NESTING = 10  # a slot's name, the deepest setting, lies four deep
_OPTION_KEY = re.compile(r"(model\.(encoder|head)_options|augment\.options\.[\w-]+)\.\w+")
_PLAIN_NAME = re.compile(r"[\w .-]*")

Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Percent: TypeAlias = Annotated[float, Field(ge=0, le=100)]
Offset: TypeAlias = Annotated[float, Field(ge=-200, le=200)]
Overrides: TypeAlias = Iterable[str] | Mapping[str, object]
"""``["image.size=224"]``, as on the command line, or ``{"image.size": 224}``."""


def _no_local_paths(options: dict[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and (item.startswith("~") or PureWindowsPath(item).root):
                raise ValueError(f"{name} is a path, which a package must not hold; model.weights can name a file")
    return dict(sorted(options.items()))


def _one_or_several(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


PartName: TypeAlias = Annotated[str, Field(pattern=PART_NAME)]
_Scalar: TypeAlias = bool | int | float | str
PartOptions: TypeAlias = Annotated[dict[str, _Scalar | list[_Scalar]], AfterValidator(_no_local_paths)]
"""Keyword arguments for an encoder, a head or an augmentation. Only the part itself can check them."""


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Slot(_Settings):
    """A place for one stack of a study."""

    name: str = Field(pattern=SLOT_NAME)
    plane: Plane
    contrast: Literal["fluid_fs", "fluid", "t1", "other"]


class CloseUp(_Settings):
    """A box around a part of the joint, cut from the native pixels of a slot's stack. The model sees it as a slot."""

    name: str = Field(pattern=SLOT_NAME)
    slot: str
    crop_mm: float = Field(ge=10, le=1000)
    """The width and height of the box."""
    depth_mm: float = Field(gt=0, le=1000)
    """Its length across the slices."""
    lateral_mm: Offset = 0.0
    """With the next two, where the box's centre lies from the centre of the slot's own crop."""
    posterior_mm: Offset = 0.0
    superior_mm: Offset = 0.0


class ImageSettings(_Settings):
    """Everything that decides a study's pixels. Equal settings can share a cache and a decode."""

    size: int = Field(ge=8, le=2048)
    crop_mm: float = Field(ge=10, le=1000)
    slices: int = Field(ge=1, le=512)
    keep: Literal["band", "all"]
    band: tuple[Share, Share]
    slab_mm: float = Field(ge=0, le=20)
    min_slices: int = Field(ge=1)
    percentiles: tuple[Percent, Percent]
    knee: Literal["auto", "left", "right"]
    slots: tuple[Slot, ...] = Field(min_length=1, max_length=32)
    centre: Literal["image", "knee"] = "image"
    close_ups: tuple[CloseUp, ...] = Field(default=(), max_length=32)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, (low, high) in (("band", self.band), ("percentiles", self.percentiles)):
            if low >= high:
                raise ValueError(f"{key} must rise, but goes from {low:g} to {high:g}")
        if len(set(self.view_names)) < len(self.view_names):
            raise ValueError("two slots have the same name")
        for close_up in self.close_ups:
            if close_up.slot not in self.slot_names:
                raise ValueError(
                    f"the close-up {close_up.name} is cut from {close_up.slot}, which is not in image.slots"
                )
        return self

    @property
    def pitch_mm(self) -> float:
        return self.crop_mm / self.size

    @property
    def slot_names(self) -> tuple[str, ...]:
        return tuple(slot.name for slot in self.slots)

    def plane_of(self, view_name: str) -> Plane:
        """Of a slot or a close-up."""
        name = next((close_up.slot for close_up in self.close_ups if close_up.name == view_name), view_name)
        return self.slots[self.slot_names.index(name)].plane

    @property
    def view_names(self) -> tuple[str, ...]:
        """Of all the volumes that a model may see of a study: the slots, and then the close-ups."""
        return (*self.slot_names, *(close_up.name for close_up in self.close_ups))


class ModelSettings(_Settings):
    encoder: str = Field(min_length=1)
    pretrained: bool
    weights: str
    trained_blocks: Annotated[int, Field(ge=0)] | Literal["all"]
    window: int = Field(ge=1, le=64)
    head: PartName
    hidden: int = Field(ge=1, le=8192)
    dropout: float = Field(ge=0, lt=1)
    encoder_options: PartOptions = {}
    head_options: PartOptions = {}
    drop_path: float = Field(default=0.0, ge=0, lt=1)
    mean: Annotated[tuple[Share, ...], BeforeValidator(_one_or_several)] = ()
    std: Annotated[tuple[Annotated[Share, Field(gt=0)], ...], BeforeValidator(_one_or_several)] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (0, 1, COLOURS, self.window):
                raise ValueError(
                    f"{key} has {len(values)} values, and not one, three, or one for each slice of a window"
                )
        return self


class TrainSettings(_Settings):
    epochs: int = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)
    batch_size: int = Field(ge=1)
    accumulate: int = Field(ge=1)
    windows: int = Field(ge=1)
    head_rate: float = Field(gt=0)
    encoder_rate: float = Field(ge=0)
    weight_decay: float = Field(ge=0)
    schedule: Literal["constant", "cosine"]
    warmup: float = Field(ge=0, lt=1)
    ema: float = Field(ge=0, lt=1)
    clip_norm: float = Field(ge=0)
    silent_weight: Share
    annotated_weight: float = Field(ge=0)
    folds: int = Field(ge=2, le=100)
    group_by: str
    memory_share: float = Field(ge=0, le=0.9)
    precision: Literal["auto", "fp32", "fp16", "bf16"]
    recompute: bool
    compile: bool
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    freeze_batch_norm: bool = False
    average_epochs: int = Field(default=1, ge=1, le=100)
    choose_epoch: Literal["auc", "soft_auc", "last"] = "auc"


class AugmentSettings(_Settings):
    """The ``augment`` section of a recipe. Each key is an attribute."""

    rotate_deg: float = Field(ge=0, le=45)
    shift: float = Field(ge=0, le=0.5)
    zoom: float = Field(ge=0, le=0.5)
    gamma: float = Field(ge=0, le=1)
    series_dropout: float = Field(ge=0, lt=1)
    parts: tuple[PartName, ...] = ("affine",)
    options: dict[PartName, PartOptions] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unused := self.options.keys() - self.parts:
            raise ValueError(f"there are options for '{min(unused)}', which is not in augment.parts")
        return self


class PredictSettings(_Settings):
    groups: Literal["middle", "disjoint", "sliding"]
    average: Literal["logits", "probabilities"]


class Recipe(_Settings):
    """All the settings of a run."""

    name: str
    image: ImageSettings
    model: ModelSettings
    train: TrainSettings
    augment: AugmentSettings
    predict: PredictSettings

    @property
    def has_frozen_encoder(self) -> bool:
        return self.model.trained_blocks == 0 or self.train.encoder_rate == 0

    def shareable(self, weights: str = "") -> "Recipe":
        """The recipe without local paths. ``weights``, such as the file's checksum, stands for ``model.weights``."""
        name = self.name if _PLAIN_NAME.fullmatch(self.name) else "custom"
        if not self.model.weights.startswith(CHECKSUM_PREFIX):
            weights = weights or (LOCAL_WEIGHTS if self.model.weights else "")
            return self.model_copy(update={"name": name, "model": self.model.model_copy(update={"weights": weights})})
        return self.model_copy(update={"name": name})


RecipeLike: TypeAlias = Recipe | str | Path
"""A recipe, a built-in recipe's name, or a TOML file."""


def built_in_recipes() -> list[str]:
    folder = resources.files("kneekit") / "recipes"
    return sorted(entry.name.removesuffix(".toml") for entry in folder.iterdir() if entry.name.endswith(".toml"))


def load_recipe(recipe: RecipeLike | None = None, overrides: Overrides = ()) -> Recipe:
    """Resolve a recipe and apply overrides. A file gives only what differs from the recipe that it ``extends``.

    Args:
        recipe: A built-in recipe's name, a TOML file or a ``Recipe``. The default is ``baseline``.
        overrides: Changes to it, as a list like ``["image.size=224"]`` or a mapping by dotted key.

    Example:
        >>> kneekit.load_recipe("tiny", ["train.epochs=3"]).train.epochs
        3
    """
    values = recipe.model_dump(mode="json") if isinstance(recipe, Recipe) else _read(recipe or DEFAULT_RECIPE)
    _change(values, parse_overrides(overrides), "--set")
    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"][:2])
        problem = first["msg"].removeprefix("Value error, ")
        given = f" is {first['input']!r}" if len(first["loc"]) > 1 else ""
        raise RecipeError(f"The setting {key}{given}: {problem[0].lower()}{problem[1:]}. Change it.") from error


def parse_overrides(overrides: Overrides) -> dict[str, object]:
    """Overrides by dotted key. A value is read as TOML, and as plain text if it is not TOML."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed: dict[str, object] = {}
    for override in as_list(overrides):
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise RecipeError(f"--set {override}: has no value. Write KEY=VALUE, as in image.size=224.")
        try:
            values = _parse_toml(f"value = {text}", f"--set {key}")
        except ValueError:
            values = {}
        parsed[key] = values["value"] if len(values) == 1 else text
    return parsed


def _parse_toml(text: str, where: str) -> dict[str, Any]:
    """Raises ValueError if ``text`` is not TOML. Whatever handles the values afterwards may recurse into them."""
    too_deep = RecipeError(
        f"{where}: is nested more than {MAX_NESTING} deep, and no setting is that deep. Remove the extra brackets or "
        "dots."
    )
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [values]
    for _ in range(MAX_NESTING + 1):
        containers = [
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        ]
        level = [value for container in containers for value in container]
    if level:
        raise too_deep
    return values


def differences(first: BaseModel, second: BaseModel) -> dict[str, tuple[object, object]]:
    """The dotted keys on which two sets of settings differ, with both values."""
    one, other = _flatten(first.model_dump(mode="json")), _flatten(second.model_dump(mode="json"))
    return {key: (one.get(key), other.get(key)) for key in one | other if one.get(key) != other.get(key)}


def _read(source: str | Path) -> dict[str, Any]:
    names = built_in_recipes()
    built_in = isinstance(source, str) and source in names
    file = resources.files("kneekit") / "recipes" / f"{source}.toml" if built_in else Path(source)
    if not file.is_file():
        raise RecipeError(
            f"{source}: is neither a built-in recipe nor a file.{did_you_mean(str(source), names)} "
            f"The built-in recipes are {', '.join(names)}."
        )
    try:
        text, _ = webencodings.decode(file.read_bytes(), "utf-8", errors="strict")
        given = _parse_toml(text, str(source))
    except ValueError as error:
        raise RecipeError(
            f"{source}: is not valid TOML in UTF-8 ({error}). Correct the file and save it again."
        ) from error
    given.setdefault("name", Path(source).stem)
    if built_in and source == DEFAULT_RECIPE:
        return given
    if (parent := given.pop("extends", DEFAULT_RECIPE)) not in names:
        raise RecipeError(
            f"{source}: extends {parent!r}, which is not a built-in recipe. Name one of {', '.join(names)}."
        )
    values = _read(parent)
    _change(values, given, str(source))
    return values


def _change(values: dict[str, Any], changes: Mapping[str, object], where: str) -> None:
    """A newly named encoder brings its own weights and normalisation, and no new part takes the last one's options.

    A slot that is dropped takes its close-ups with it.
    """
    changes = _flatten(changes)
    encoder = changes.get("model.encoder", values["model"]["encoder"])
    if encoder != values["model"]["encoder"]:
        values["model"] |= {"weights": "", "pretrained": True, "encoder_options": {}, "mean": [], "std": []}
    if changes.get("model.head", values["model"]["head"]) != values["model"]["head"]:
        values["model"]["head_options"] = {}
    parts = changes.get("augment.parts")
    if isinstance(parts, list | tuple):
        values["augment"]["options"] = {k: v for k, v in values["augment"].get("options", {}).items() if k in parts}
    for key, value in changes.items():
        _assign(values, key, value, where)
    image = values["image"]
    if "image.slots" in changes and "image.close_ups" not in changes and isinstance(image["slots"], list | tuple):
        names = [slot.get("name") if isinstance(slot, dict) else getattr(slot, "name", "") for slot in image["slots"]]
        image["close_ups"] = [close_up for close_up in image["close_ups"] if close_up["slot"] in names]


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in values.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def _assign(values: dict[str, Any], key: str, value: object, where: str) -> None:
    if _OPTION_KEY.fullmatch(key):
        *tables, option = key.split(".")
        for table in tables:
            values = values.setdefault(table, {})
        values[option] = value
        return
    known = _flatten(values)
    if key not in known:
        same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
        hint = f" Did you mean '{same_name[0]}'?" if same_name else did_you_mean(key, known)
        hint = hint or " docs/reference/recipes.md lists the settings."
        raise RecipeError(f"{where}: there is no setting '{key}'.{hint}")
    if isinstance(value, bool) and not isinstance(known[key], bool):  # it would pass for 0 or 1
        raise RecipeError(
            f"{where}: {key} is {value}, but is not a setting that is true or false. Give a value like {known[key]!r}."
        )
    section, _, name = key.rpartition(".")
    (values[section] if section else values)[name] = value
