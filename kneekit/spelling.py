"""Which known name a user may have meant. A far-fetched suggestion misleads, so there is often none."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

SHORTEST_WITH_A_SLIP = 4  # letters; "PCL" is another ligament, and no slip for "ACL"
SHORTEST_WITH_TWO_SLIPS = 8  # "report" is no slip for "export"
SHORTEST_ABBREVIATION = 3  # as "out" is of "output"
_CANDIDATES = 10  # the most alike of the names; only these are looked at closely


def nearest(typed: str, names: Iterable[str]) -> str | None:
    """The name that ``typed`` is a slip for, if there is one.

    A slip is another case, punctuation or order of words, a wrong letter or two, or a name cut short or drawn out.

    Example:
        >>> nearest("Efusion", ["ACL", "Effusion"]), nearest("PCL", ["ACL", "Effusion"])
        ('Effusion', None)
    """
    by_letters = {"".join(_words(name)): name for name in sorted(names) if name != typed}
    alike = get_close_matches("".join(_words(typed)), by_letters, n=_CANDIDATES, cutoff=0.5)
    return next((by_letters[letters] for letters in alike if letters and _is_slip(typed, by_letters[letters])), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _is_slip(typed: str, name: str) -> bool:
    ours, theirs = _words(typed), _words(name)
    if sorted(ours) == sorted(theirs) or _is_abbreviation(*sorted(("".join(ours), "".join(theirs)), key=len)):
        return True
    # Shared words are no evidence: "augment.flip" is no nearer to "augment.shift" than "flip" is to "shift".
    one = "".join(word for word in ours if word not in theirs)
    other = "".join(word for word in theirs if word not in ours)
    changes = (change for change in SequenceMatcher(None, one, other).get_opcodes() if change[0] != "equal")
    wrong_letters = sum(max(end - start, other_end - other_start) for _, start, end, other_start, other_end in changes)
    if wrong_letters == 2 and sorted(one) == sorted(other):  # two letters have changed places
        return True
    allowed = 2 if len(one) >= SHORTEST_WITH_TWO_SLIPS else 1 if len(one) >= SHORTEST_WITH_A_SLIP else 0
    return bool(one and other) and wrong_letters <= allowed


def _is_abbreviation(short: str, long: str) -> bool:
    """Whether ``short`` is ``long`` with at most half of it left out, in one stretch, as in "eval" or "StudyUID"."""
    if len(short) < max(SHORTEST_ABBREVIATION, len(long) / 2):
        return short == long
    if len(short) < SHORTEST_WITH_A_SLIP:
        return long.startswith(short)
    return any(long.startswith(short[:cut]) and long.endswith(short[cut:]) for cut in range(len(short) + 1))
