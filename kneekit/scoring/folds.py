"""Folds that keep related studies together. A hash decides, so no seed and no row order can change them."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kneekit.notices import Code, Notice

SWALLOWING_SHARE = 0.5  # a patient with over half of all studies is a placeholder, and would leave nothing to hold out
SWALLOWING_MIN_STUDIES = 4


@dataclass(frozen=True)
class Folds:
    fold: dict[str, int]
    notices: list[Notice]


def assign_folds(uids: Sequence[str], groupings: Mapping[str, Mapping[str, str]], folds: int) -> Folds:
    """Studies that share a non-empty value of any grouping, directly or through other studies, share a fold.

    ``groupings`` maps a name, such as ``report`` or ``patient``, to each study's value. A group's fold is the hash of
    its least value of the first grouping that it has. A study with no value at all is hashed by its UID.
    """
    leader = {uid: uid for uid in uids}

    def find(uid: str) -> str:
        while leader[uid] != uid:
            leader[uid] = leader[leader[uid]]
            uid = leader[uid]
        return uid

    notices = []
    keys: dict[str, list[tuple[int, str]]] = {uid: [] for uid in uids}
    for priority, (name, values) in enumerate(groupings.items()):
        own = {uid: value for uid in uids if (value := " ".join(values.get(uid, "").split()))}
        sizes = Counter(own.values())
        first: dict[str, str] = {}
        ignored = {v for v, n in sizes.items() if n >= SWALLOWING_MIN_STUDIES and n > SWALLOWING_SHARE * len(uids)}
        for value in ignored:
            detail = f"{sizes[value]} of {len(uids)} studies have the same {name}, which therefore does not group them"
            notices.append(Notice(Code.GROUP_IGNORED, detail))
        for uid, value in own.items():
            if value not in ignored:
                keys[uid].append((priority, value))
                leader[find(uid)] = find(first.setdefault(value, uid))

    least: dict[str, tuple[int, str]] = {}
    for uid in uids:
        if not keys[uid]:
            notices.append(Notice(Code.FOLD_BY_UID, "has no report and no patient, so its UID gives its fold", uid))
        key = min(keys[uid], default=(len(groupings), uid))
        least[find(uid)] = min(key, least.get(find(uid), key))
    largest = max(Counter(map(find, uids)).values(), default=0)
    if largest >= SWALLOWING_MIN_STUDIES and largest > len(uids) / folds:
        detail = f"{largest} of {len(uids)} studies are linked into one group, so the folds are uneven"
        notices.append(Notice(Code.LARGE_GROUP, detail))
    return Folds({uid: _hash(least[find(uid)][1]) % folds for uid in uids}, notices)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8])
