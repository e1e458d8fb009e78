"""What a member remembers of its training studies as a whole, and how a new study compares with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt

from kneekit.imaging.traits import TRAITS, StudyTraits

RARE_SHARE = 0.01  # of the training studies: what more of them had is never held against a study
STUDIES_FOR_NEVER = 150  # what none of this many had is, with 95% confidence, in under 2% of such studies
STRIKING_SPREADS = 3.0  # a trait that lies this far from its mean is named

Positive: TypeAlias = Annotated[FiniteFloat, Field(gt=0)]
_ONE_A_TRAIT = Field(min_length=len(TRAITS), max_length=len(TRAITS))
LOWER_TRIANGLE = np.tril_indices(len(TRAITS))


class SlotSummary(BaseModel):
    """The traits of one slot's images, as a normal distribution."""

    mean: Annotated[list[FiniteFloat], _ONE_A_TRAIT]
    spread: Annotated[list[Positive], _ONE_A_TRAIT]
    whitening: list[FiniteFloat] = Field(min_length=len(LOWER_TRIANGLE[0]), max_length=len(LOWER_TRIANGLE[0]))
    """The lower triangle of a matrix that undoes the traits' correlations, scaled so that a usual distance is 1."""

    def deviations(self, traits: NDArray[np.float64]) -> NDArray[np.float64]:
        """From the mean, in spreads. Traits are along the last axis."""
        return np.asarray((traits - np.array(self.mean)) / np.array(self.spread))

    def distances(self, traits: NDArray[np.float64]) -> NDArray[np.float64]:
        """The squared Mahalanobis distance of each row of ``traits``."""
        matrix = np.zeros((len(TRAITS), len(TRAITS)))
        matrix[LOWER_TRIANGLE] = self.whitening
        squares: NDArray[np.float64] = np.square(self.deviations(traits) @ matrix.T).sum(-1)
        return squares


@dataclass(frozen=True)
class Likeness:
    differences: list[str]
    """The ways in which a study is unlike the training studies. It is like them if there are none."""
    is_unusual: bool
    """Whether it lies where few of them do. That says nothing of one study, but much of a batch."""


class TrainingSummary(BaseModel):
    """Counts, means and correlations over one training set. Nothing in it is of a single study."""

    studies: PositiveInt
    by_slot_count: list[NonNegativeInt] = Field(min_length=1)
    """How many studies filled no slot, one slot, two slots and so on."""
    by_slot: dict[str, NonNegativeInt]
    """How many studies filled each of the recipe's slots."""
    images: dict[str, SlotSummary]
    """For each slot that enough studies filled."""
    limit: Positive
    """A study whose slots' mean distance is greater is unlike the training studies."""
    batch_limit: Positive
    """Nine in ten training studies of each scanner lie within this distance."""

    def compare(self, traits: StudyTraits) -> Likeness:
        """``traits`` has each slot that the study fills."""
        differences = self._slot_differences(list(traits))
        known = {slot: own for slot, own in traits.items() if slot in self.images}
        distance = np.mean([self.images[slot].distances(own) for slot, own in known.items()]) if known else 0.0
        if distance > self.limit:
            differences.append(f"its images differ in {self._striking_traits(known)}")
        return Likeness(differences, bool(differences or distance > self.batch_limit))

    def _slot_differences(self, slots: Sequence[str]) -> list[str]:
        at_most = np.cumsum(self.by_slot_count)
        usual = int(np.searchsorted(at_most, self.studies / 2))
        rare = max(1, RARE_SHARE * self.studies)  # one stray study does not make a pattern usual
        has_few = 2 * len(slots) <= usual
        with_as_few = sum(self.by_slot_count[: len(slots) + 1])
        if has_few and with_as_few <= rare:
            return [f"its series fill only {len(slots)} of the slots, where they usually fill {usual}"]
        lacking = [slot for slot, count in self.by_slot.items() if count == self.studies and slot not in slots]
        new = [slot for slot in slots if not self.by_slot.get(slot)]
        # A small training set may have missed a pattern by chance. That is no comfort if the model is left with
        # less than it has ever had, or with little or nothing of what it learned from.
        is_deprived = has_few or with_as_few == 0 or len(new) == len(slots)
        if self.studies < STUDIES_FOR_NEVER and not is_deprived:
            return []
        return [
            *(f"it lacks the slot {slot}, which all of them fill" for slot in lacking),
            *(f"it fills the slot {slot}, which none of them does" for slot in new),
        ]

    def _striking_traits(self, traits: StudyTraits) -> str:
        """The one or two that lie furthest out."""
        sizes = np.mean([np.abs(self.images[slot].deviations(own)) for slot, own in traits.items()], axis=0)
        furthest, *others = np.argsort(-sizes)
        striking = [furthest, *(place for place in others if sizes[place] > STRIKING_SPREADS)]
        return " and ".join(list(dict.fromkeys(TRAITS[place] for place in striking))[:2])


def closest(comparisons: Sequence[Likeness]) -> Likeness:
    """Of one study with several training sets: it is unlike them only if it is unlike each."""
    return min(comparisons, key=lambda each: (len(each.differences), each.is_unusual))
