"""Summarising a member's training studies, so that ``predict`` can tell a study that is unlike them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kneekit.cache.store import Cache
from kneekit.imaging.study import StudyFacts
from kneekit.imaging.traits import TRAITS, StudyTraits, study_traits
from kneekit.packages.manifest import Member, uid_hash
from kneekit.packages.summary import LOWER_TRIANGLE, SlotSummary, TrainingSummary, closest

FEWEST_PATIENTS = 40  # fewer cannot show how far apart sound studies lie, and a summary would tell of each
FEWEST_IN_SLOT = 20
FEWEST_OF_SCANNER = 5
MOST_SAMPLED = 300  # more would not move the limit, and each costs a pass over some of its pixels
PARTS = 10  # each tenth of the sample is measured against the rest, as a new study would be
LEAST_SPREAD = 0.01  # traits are logarithms, so this is 1%: a smaller difference is never news
LEAST_SHRINKAGE = 0.005  # of the correlations towards none; few studies get more
# The limit is this many times the median distance, which about one fresh phantom in 300 exceeds. Few studies leave
# the summary in doubt, so the second number, divided by their count, is added.
REACH, REACH_FOR_FEW = 3.6, 30.0
MARGIN = 1.25  # over the 99th percentile, which sets the limit where the training studies have a long tail
STRANGERS_ALLOWED = 0.1  # the share of a few new studies that may be unlike those of the package that they tune
DIGITS = 4


@dataclass(frozen=True)
class Summariser:
    """Makes the summaries of a run's members, and reads each study once for all of them."""

    cache: Cache
    patient_groups: Mapping[str, str]
    _traits: dict[str, StudyTraits] = field(default_factory=dict)

    def summaries(self, uids: Sequence[str], parent: Member | None) -> list[TrainingSummary]:
        """That of these studies, and those of the member that training started from. Empty if there is no verdict."""
        inherited = parent.summaries if parent and parent.recipe.image == self.cache.settings else []
        # One study a patient: a second would pass for new, and make the limit too tight.
        patients = {self.patient_groups.get(uid, uid): uid for uid in uids}
        sample = sorted(patients.values(), key=uid_hash)[:MOST_SAMPLED]
        if len(sample) >= FEWEST_PATIENTS:
            own = summarise(
                [self.cache.facts(uid) for uid in uids],
                [slot.name for slot in self.cache.settings.slots],
                [self._traits_of(uid) for uid in sample],
                [self.cache.facts(uid).scanner for uid in sample],
            )
            return [own, *inherited]
        if not inherited:
            return []
        # Too few to summarise. If they are of another kind than the parent's, its limits would flag all their like.
        found = [closest([each.compare(self._traits_of(uid)) for each in inherited]) for uid in sample]
        return inherited if np.mean([bool(each.differences) for each in found]) <= STRANGERS_ALLOWED else []

    def _traits_of(self, uid: str) -> StudyTraits:
        if uid not in self._traits:
            self._traits[uid] = study_traits(self.cache[uid])
        return self._traits[uid]


def summarise(
    studies: Sequence[StudyFacts], slots: Sequence[str], sample: Sequence[StudyTraits], scanners: Sequence[str]
) -> TrainingSummary:
    """Count the slots of all ``studies``, and describe the images of a ``sample``, given with each one's scanner."""
    images, by_slot = {}, np.full((len(sample), len(slots)), np.nan)
    for column, slot in enumerate(slots):
        rows = [row for row, traits in enumerate(sample) if slot in traits]
        if len(rows) >= FEWEST_IN_SLOT:
            traits = np.array([sample[row][slot] for row in rows])
            held_out = _held_out_distances(traits)
            usual = max(float(np.median(held_out)), 1.0)  # identical images have no distance at all
            images[slot], by_slot[rows, column] = _fit(traits, usual), held_out / usual
    measured = ~np.isnan(by_slot).all(1)
    limit, batch_limit = _limits(np.nanmean(by_slot[measured], 1), np.array(scanners)[measured]) if images else (1, 1)
    filled = Counter(slot for study in studies for slot in study.slots)
    return TrainingSummary(
        studies=len(studies),
        by_slot_count=np.bincount([len(study.slots) for study in studies]).tolist(),
        by_slot={slot: filled[slot] for slot in slots},
        images=images,
        limit=limit,
        batch_limit=batch_limit,
    )


def _fit(traits: NDArray[np.float64], usual_distance: float = 1.0) -> SlotSummary:
    mean, spread = traits.mean(0), np.hypot(traits.std(0), LEAST_SPREAD)
    shrinkage = LEAST_SHRINKAGE + 1 / len(traits)
    covariance = np.cov(traits / spread, rowvar=False) + np.diag((LEAST_SPREAD / spread) ** 2)
    covariance = (1 - shrinkage) * covariance + shrinkage * np.eye(len(TRAITS))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance * usual_distance))[LOWER_TRIANGLE]
    return SlotSummary(
        mean=mean.round(DIGITS).tolist(),
        spread=spread.round(DIGITS).tolist(),
        whitening=whitening.round(DIGITS).tolist(),
    )


def _held_out_distances(traits: NDArray[np.float64]) -> NDArray[np.float64]:
    distances, parts = np.empty(len(traits)), np.arange(len(traits)) % PARTS
    for part in range(PARTS):
        distances[parts == part] = _fit(traits[parts != part]).distances(traits[parts == part])
    return distances


def _limits(distances: NDArray[np.float64], scanners: NDArray[np.str_]) -> tuple[float, float]:
    """For one study, and for a batch. A batch from any scanner that training had must pass."""
    median, high, highest = np.maximum(np.quantile(distances, [0.5, 0.9, 0.99]), 1.0)
    limit = max(median * (REACH + REACH_FOR_FEW / len(distances)), highest * MARGIN)
    common = [name for name, count in Counter(scanners.tolist()).items() if count >= FEWEST_OF_SCANNER]
    batch_limit = max([high, *(np.quantile(distances[scanners == name], 0.9) for name in common)])
    return round(float(limit), 2), round(float(batch_limit), 2)
