"""Dealing groups of studies into parts, so that each part has its share of the studies and of every finding."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.checksums import short_hash
from kneekit.tables.folds_file import TEST

UNPLACED = -1
PARTNERS = 256  # groups that one is tried against for an exchange; more cost time and gain nothing
PASSES = 4  # of exchanges; the last ones rarely find any
LEAST_GAIN = 1e-9  # above rounding, so that exchanges end


def assign_parts(
    groups: Sequence[set[str]],
    positive: pd.DataFrame,
    shares: Mapping[str, float],
    earlier: Mapping[str, str],
    for_test: Collection[str],
    seed: int,
) -> dict[str, str]:
    """Each study's part, in the order of the ids. One that no part can take without a leak is missing.

    Args:
        groups: The studies that must stay together.
        positive: By study and finding: 1, 0, or NaN where there is no label.
        shares: By the name of each part that groups are dealt to.
        earlier: The parts of studies that were placed before. They stay, and their relatives join them.
        for_test: Studies that go to the test set or nowhere. No other study joins them there.
        seed: It orders the groups, so the order of the rows decides nothing.
    """
    parts, dealt, placed = dict(earlier), [], []
    for group in sorted(groups, key=lambda group: short_hash(f"{seed} {min(group)}")):
        taken = {earlier[uid] for uid in group if uid in earlier}
        if for_test and (TEST in taken or not group.isdisjoint(for_test)):
            if taken <= {TEST}:
                parts |= {uid: TEST for uid in group if uid in for_test}
        elif len(taken) <= 1 and taken <= shares.keys():
            dealt.append(group)
            placed.append(list(shares).index(taken.pop()) if taken else UNPLACED)
    if dealt:
        chosen = _deal_groups(dealt, positive, shares, np.array(placed, dtype=np.intp))
        parts |= {uid: list(shares)[part] for group, part in zip(dealt, chosen, strict=True) for uid in group}
    return dict(sorted(parts.items()))


def _deal_groups(
    groups: Sequence[set[str]], positive: pd.DataFrame, shares: Mapping[str, float], placed: NDArray[np.intp]
) -> NDArray[np.intp]:
    group_of = pd.Series({uid: number for number, group in enumerate(groups) for uid in group})
    labels = positive.reindex(group_of.index)
    classes = pd.concat([labels == 1, labels == 0], axis=1).groupby(group_of).sum().to_numpy(float)
    sizes = np.array([len(group) for group in groups], dtype=float)
    # Counting groups too keeps the patients with many studies from gathering in one part.
    counts = np.column_stack([sizes, np.ones(len(groups)), classes])
    importance = np.array([len(positive.columns), 1, *[1] * classes.shape[1]], dtype=float)
    largest, folds = int(sizes.argmax()), [place for place, name in enumerate(shares) if name != TEST]
    if placed[largest] == UNPLACED and sizes[largest] > sizes.sum() * max(shares.values()):
        placed[largest] = folds[-1]  # it fits nowhere, and would harm the test set or the default holdout most
    return deal_evenly(counts, list(shares.values()), placed, importance)


def deal_evenly(
    counts: NDArray[np.float64], shares: Sequence[float], placed: NDArray[np.intp], importance: NDArray[np.float64]
) -> NDArray[np.intp]:
    """The part of each group. It minimises the chi-squared distance of the parts' counts from their shares.

    Groups with the rarest contents are dealt first, and pairs of groups then change places while that helps.

    Args:
        counts: ``(groups, quantities)``, such as a group's studies and its positives. Their order breaks ties.
        shares: Of the whole, for each part.
        placed: ``(groups,)``: the part of a group that must stay where it is, and else ``UNPLACED``.
        importance: ``(quantities,)``: the weight of each in the distance.
    """
    scaled = counts * np.sqrt(importance / np.maximum(counts.sum(0), 1))
    share, part = np.asarray(shares, dtype=float), placed.copy()
    held = np.array([scaled[part == each].sum(0) for each in range(len(share))])
    free = np.flatnonzero(part == UNPLACED)
    for group in free[np.argsort(-np.square(scaled[free]).sum(1), kind="stable")]:
        # How far each part is filled with what this group holds, measured halfway through adding it
        part[group] = np.argmin((held + scaled[group] / 2) @ scaled[group] / share)
        held[part[group]] += scaled[group]
    for turn in range(PASSES):
        for place, group in enumerate(free.tolist()):
            start = place + 1 + turn * PARTNERS
            partners = free.take(np.arange(start, start + min(PARTNERS, len(free))), mode="wrap")
            _exchange(group, partners[part[partners] != part[group]], scaled, share, part, held)
    return part


def _exchange(
    group: int,
    partners: NDArray[np.intp],
    scaled: NDArray[np.float64],
    share: NDArray[np.float64],
    part: NDArray[np.intp],
    held: NDArray[np.float64],
) -> None:
    """Let ``group`` change places with the partner that evens the parts out most, if any does."""
    here, there = part[group], part[partners]
    gained = scaled[partners] - scaled[group]
    change = ((2 * held[here] + gained) * gained).sum(1) / share[here]
    change += ((gained - 2 * held[there]) * gained).sum(1) / share[there]
    if len(partners) and change.min() < -LEAST_GAIN:
        best = int(change.argmin())
        held[here] += gained[best]
        held[there[best]] -= gained[best]
        part[group], part[partners[best]] = there[best], here
