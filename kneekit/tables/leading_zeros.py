"""Ids are compared as text, so ``960`` and ``0960`` are two studies. Between tables, they are one that lost a zero."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from kneekit.errors import TableError, count_of

NamedIds: TypeAlias = tuple[str, Iterable[str]]
"""What messages call a table or a cache, and the ids of its studies."""


def refuse_lost_zeros(*sources: NamedIds) -> None:
    """Refuse to join sources that write the same number with different leading zeros.

    Where one source itself holds both ``1`` and ``01``, they are known to be two studies, and nothing is refused.

    Args:
        *sources: Each table or cache that is about to be joined, as its name and its ids.

    Example:
        >>> refuse_lost_zeros(("labels.csv", ["0960", "0961"]), ("the cache", ["0960", "1000"]))
    """
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by number and spelling: a source that has it
    told_apart = set()
    for name, ids in sources:
        own: dict[str, str] = {}
        for uid in filter(str.isdecimal, map(str, ids)):
            number = uid.lstrip("0")
            spellings[number].setdefault(uid, name)
            if own.setdefault(number, uid) != uid:
                told_apart.add(number)
    clashes = [found for number, found in spellings.items() if len(found) > 1 and number not in told_apart]
    if clashes:
        short, padded = min(clashes[0], key=len), max(clashes[0], key=len)
        raise TableError(
            f"{clashes[0][short]}: the study {short} is {padded} in {clashes[0][padded]}, so one study would count as "
            f"two. A spreadsheet or a program has probably dropped its zeros ({count_of(len(clashes), 'id')} in all). "
            "Restore them, and keep that column as text. If these are different studies, give them ids that differ "
            "in more than zeros."
        )
