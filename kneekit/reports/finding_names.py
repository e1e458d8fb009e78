"""Telling a finding of the user's own from a slip in the name of a known one."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from kneekit.findings import FINDINGS
from kneekit.tables.cells import column_key

SLIP_FROM_LIKENESS = 0.8  # "Efusion" is 0.93 like "Effusion", and "PCL" 0.67 like "ACL"
SHORTEST_ADDED_WORD = 3  # letters; "ACL graft" adds a word to "ACL", and "Effusions" only an ending

_NAME = re.compile(r"\S{1,40}( \S{1,20}){0,4}(?<![.!?])")


def could_be_a_name(name: object) -> bool:
    """A few words at most. Anything longer may be a piece of a report, which must not become a column's header."""
    return isinstance(name, str) and name.isprintable() and _NAME.fullmatch(name) is not None


def extended_finding(name: str, known: Iterable[str]) -> str | None:
    """The known finding to which ``name`` adds a word, as ``ACL tear`` and ``ACL graft`` do."""
    key = column_key(name)
    for finding in known:
        part = column_key(finding)
        if part and len(key) >= len(part) + SHORTEST_ADDED_WORD and (key.startswith(part) or key.endswith(part)):
            return finding
    return None


def misspelt_finding(name: str, known: Collection[str]) -> str | None:
    """The known finding from which ``name`` differs only in case, in punctuation, or by a letter or two."""
    if name in known or extended_finding(name, known):
        return None
    key, by_key = column_key(name), {column_key(finding): finding for finding in known}
    swapped = [other for other in by_key if sorted(other) == sorted(key)]
    nearest = get_close_matches(key, by_key, n=1, cutoff=SLIP_FROM_LIKENESS) or swapped
    return by_key[nearest[0]] if nearest else None


def findings_among(names: Iterable[str]) -> tuple[str, ...]:
    """The twelve, unless some of ``names`` are the user's own. Then just ``names``, with any of the twelve first."""
    given = dict.fromkeys(names)
    own = [name for name in given if name not in FINDINGS]
    return (*(name for name in FINDINGS if name in given), *own) if own else FINDINGS
