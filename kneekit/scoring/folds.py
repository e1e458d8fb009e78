"""Folds that keep related studies together. No seed and no row order can change them."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kneekit.notices import Code, Notice
from kneekit.scoring.groups import SIZEABLE_GROUP, group_studies, text_keys


@dataclass(frozen=True)
class Folds:
    fold: dict[str, int]
    notices: list[Notice]


def assign_folds(
    uids: Sequence[str],
    groupings: Mapping[str, Mapping[str, str]],
    folds: int,
    links: Mapping[str, Mapping[str, Collection[str]]] | None = None,
    required: str = "",
) -> Folds:
    """Studies that share a non-empty value of any grouping or link, directly or through other studies, share a fold.

    ``groupings`` maps a name, such as ``report``, to each study's value. A group's fold is the hash of its least value
    of the first grouping that it has, or else of its least UID, so it stays the same when other studies are added.
    ``links`` are values that join studies but must not decide a fold, as they differ from machine to machine.

    A value that every study has is a placeholder and joins nothing, unless its grouping is the ``required`` one. Where
    hashing would leave a fold of that grouping empty, or one group has most of the studies, groups are dealt by size.
    """
    values = {
        name: {uid: text for uid in uids if (text := " ".join(own.get(uid, "").split()))}
        for name, own in groupings.items()
    }
    keys = {name: text_keys(own, any_case=name == required) for name, own in values.items()}
    joined = group_studies(uids, [keys, links or {}], required)
    related, placeholders = {uid for _, members in joined.sharing for uid in members}, joined.placeholders

    deciding = [own for name, own in values.items() if name not in placeholders]
    groups = {_group_key(group, deciding): group for group in joined.groups}
    fold_of = {key: _hash(key[1]) % folds for key in groups}
    largest = max(map(len, groups.values()), default=0)
    is_lopsided = largest >= SIZEABLE_GROUP and largest > len(uids) / 2
    if is_lopsided or (required and len(set(fold_of.values())) < folds):
        fold_of = _dealt(groups, folds)

    notices = joined.notices
    lonely = "has no report and no patient, so its UID gives its fold"
    notices += [Notice(Code.FOLD_BY_UID, lonely, uid) for uid in uids if uid not in related]
    if largest >= SIZEABLE_GROUP and largest > len(uids) / folds:
        detail = f"{largest} of {len(uids)} studies are linked into one group, so the folds are uneven"
        notices.append(Notice(Code.LARGE_GROUP, detail))
    fold = {uid: fold_of[key] for key, group in groups.items() for uid in group}
    return Folds({uid: fold[uid] for uid in uids}, notices)


def _group_key(group: set[str], groupings: Sequence[Mapping[str, str]]) -> tuple[int, str]:
    keys = [(priority, own[uid]) for priority, own in enumerate(groupings) for uid in group if uid in own]
    return min(keys, default=(len(groupings), min(group)))


def _dealt(groups: Mapping[tuple[int, str], set[str]], folds: int) -> dict[tuple[int, str], int]:
    """Each group in turn, the largest first, to the smallest fold. The largest gets the last, so fold 0 is modest."""
    sizes = Counter(dict.fromkeys(range(min(folds, len(groups))), 0))
    fold_of = {}
    for key in sorted(groups, key=lambda key: (-len(groups[key]), key)):
        fold_of[key] = min(sizes, key=lambda fold: (sizes[fold], -fold))
        sizes[fold_of[key]] += len(groups[key])
    return fold_of


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8])
