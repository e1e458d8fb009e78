"""The catalogue of quirks."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from types import MappingProxyType

from kneekit.arguments import as_list
from kneekit.errors import RecipeError, did_you_mean
from kneekit.synth.quirks import (
    completeness,
    contrast,
    damage,
    geometry,
    identity,
    kinds,
    placement,
    sides,
    storage,
    values,
)
from kneekit.synth.quirks.quirk import Quirk

__all__ = ["QUIRKS", "Quirk", "resolve_quirks"]

# In the order of application. Those that add series come first, so that later ones reach the new series too.
_GROUPS = (
    identity.EARLY_QUIRKS,
    completeness.EARLY_QUIRKS,
    storage.EARLY_QUIRKS,
    contrast.QUIRKS,
    kinds.QUIRKS,
    identity.QUIRKS,
    placement.QUIRKS,
    completeness.QUIRKS,
    sides.QUIRKS,
    geometry.QUIRKS,
    values.QUIRKS,
    storage.QUIRKS,
    damage.QUIRKS,
)
QUIRKS: Mapping[str, Quirk] = MappingProxyType({quirk.name: quirk for group in _GROUPS for quirk in group})


def resolve_quirks(names: Iterable[str] | str) -> tuple[str, ...]:
    """The names in the order of application. An unknown name, or a pair that contradicts itself, is refused."""
    wanted = as_list(names)
    for name in wanted:
        if name not in QUIRKS:
            raise RecipeError(
                f"'{name}' is not a quirk.{did_you_mean(name, QUIRKS)} `kneekit synth --list-quirks` lists them all."
            )
    ordered = tuple(name for name in QUIRKS if name in wanted)
    for first, second in combinations(ordered, 2):
        if QUIRKS[first].clashes_with(QUIRKS[second]):
            raise RecipeError(f"The quirks '{first}' and '{second}' cannot hold in one study. Leave one out.")
    return ordered
