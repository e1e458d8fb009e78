"""Groups of related studies: those of one patient, with one report, or with the same pixels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from scipy.cluster.hierarchy import DisjointSet

from kneekit.notices import Code, Notice

SIZEABLE_GROUP = 4  # studies; fewer can be one patient's, or most of a handful, by chance

Links: TypeAlias = Mapping[str, Mapping[str, Collection[str]]]
"""By a name such as ``patient``, each study's keys. Studies that share a key under one name are related."""


@dataclass(frozen=True)
class StudyGroups:
    groups: list[set[str]]
    """Every study is in one, with all that it is related to, directly or through other studies."""
    sharing: list[tuple[str, list[str]]]
    """For each key, the name of its link and the studies that have it."""
    placeholders: set[str]
    """The links under which every study has the same key, which therefore joins nothing."""

    @property
    def leaders(self) -> dict[str, str]:
        """For each study that is related to another, the least id in its group."""
        return {uid: min(group) for group in self.groups if len(group) > 1 for uid in sorted(group)}

    @property
    def notices(self) -> list[Notice]:
        names = sorted(self.placeholders)
        return [Notice(Code.GROUP_IGNORED, f"every study has the same {name}, a placeholder") for name in names]

    def straddling(self, part: Mapping[str, str]) -> list[tuple[str, str, str]]:
        """For each key whose studies lie in different parts: its link's name, and two of those studies."""
        found = []
        for name, uids in self.sharing:
            one_of = {part[uid]: uid for uid in uids if uid in part}
            if len(one_of) > 1:
                first, *_, last = (one_of[each] for each in sorted(one_of))
                found.append((name, first, last))
        return found


def group_studies(uids: Sequence[str], links: Iterable[Links], required: str = "") -> StudyGroups:
    """Join the related ones among ``uids``. A key that all of them have is a placeholder, unless it is ``required``."""
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, keys in (pair for some in links for pair in some.items()):
        for uid in uids:
            for key in keys.get(uid, ()):
                holders[name, key].append(uid)
    joined, sharing, placeholders = DisjointSet(uids), [], set()
    for (name, _), members in holders.items():
        if name != required and len(set(members)) == len(uids) >= SIZEABLE_GROUP:
            placeholders.add(name)
            continue
        sharing.append((name, members))
        for uid in members:
            joined.merge(members[0], uid)
    return StudyGroups(joined.subsets(), sharing, placeholders)


def text_keys(texts: Mapping[str, str], *, any_case: bool = False) -> dict[str, tuple[str]]:
    """Each study's text as its key, whatever its spacing. A blank is no key."""
    plain = {uid: " ".join(text.split()) for uid, text in texts.items()}
    return {uid: (text.casefold() if any_case else text,) for uid, text in plain.items() if text}
