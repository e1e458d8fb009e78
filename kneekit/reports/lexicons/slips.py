"""Mending one slip of the keyboard in a word that the lexicon does not know."""

from collections.abc import Iterator, Mapping

from kneekit.reports.lexicons.tags import DEGREES, LESIONS, NEGATION, NORMALITY, SIDES, SITES, Tag

# The fewest letters that a stem must have for each slip. A shorter one is too close to other words.
SWAPPED_FROM = 5
MISSPELT_FROM = 6  # a vowel that sounds the same, or a letter dropped from a negator
NEGATOR_BONUS = 2  # letters fewer, since a missed negator asserts a finding

_WORTH_MENDING = SITES | LESIONS | SIDES | NORMALITY | NEGATION | DEGREES | {Tag.ANTERIOR, Tag.POSTERIOR}
_WORTH_A_GUESS = SITES | LESIONS | SIDES | NEGATION
_DENIES = frozenset({Tag.NOT, Tag.WITHOUT, Tag.UNSEEN})
_SOUNDS_ALIKE = {"e": "i", "i": "e", "е": "и", "и": "е", "ι": "ηυ", "η": "ιυ", "υ": "ιη", "ο": "ω", "ω": "ο"}


class Slips:
    """The misspellings of word patterns, each of which is given with its tags."""

    def __init__(self, patterns: Mapping[str, set[Tag]]) -> None:
        self._stems: dict[str, str] = {}
        """By misspelling, which ends in a star if its pattern does."""
        self._long_stems: set[str] = set()
        self._compound_parts: set[str] = set()
        for pattern, tags in patterns.items():
            if tags.isdisjoint(_WORTH_MENDING):
                continue
            stem, star = pattern.strip("*"), "*" * pattern.endswith("*")
            bonus = NEGATOR_BONUS if not star and tags & _DENIES else 0
            for slip in _slips(stem, bonus, may_guess=not tags.isdisjoint(_WORTH_A_GUESS)):
                self._stems.setdefault(slip + star, stem)
            if star and len(stem) >= MISSPELT_FROM:
                self._long_stems.add(stem)
            if pattern.startswith("*") and len(stem) >= MISSPELT_FROM:
                self._compound_parts.add(stem)
        self._starts = {stem[: SWAPPED_FROM - 1] for stem in (*self._stems, *self._long_stems)}

    def mend(self, word: str) -> str:
        """The word respelt, or "" if no slip explains it."""
        if word in self._stems:
            return self._stems[word]
        for start in range(max(1, len(word) - SWAPPED_FROM)):
            if word[start : start + SWAPPED_FROM - 1] not in self._starts:
                continue  # the usual case
            stem, ending = self._stem_at_start(word[start:])
            if stem and (not start or stem in self._compound_parts):
                return word[:start] + stem + ending
        return ""

    def _stem_at_start(self, word: str) -> tuple[str, str]:
        for length in range(len(word), SWAPPED_FROM - 1, -1):
            if word[:length] + "*" in self._stems:
                return self._stems[word[:length] + "*"], word[length:]
            swapped_with_ending = word[: length - 1] + word[length : length + 1]
            if swapped_with_ending in self._long_stems:
                return swapped_with_ending, word[length - 1] + word[length + 1 :]
        return "", ""


def _slips(stem: str, bonus: int, *, may_guess: bool) -> Iterator[str]:
    """The first letter is kept: a slip there usually makes another word."""
    if len(stem) + bonus < SWAPPED_FROM:
        return
    for at in range(1, len(stem)):
        before, letter, after = stem[:at], stem[at], stem[at + 1 :]
        yield before + after[:1] + letter + after[1:]
        if len(stem) + bonus // 2 >= SWAPPED_FROM:
            yield before + 2 * letter + after
        if may_guess and after and len(stem) + bonus // 2 >= MISSPELT_FROM:
            yield from (before + vowel + after for vowel in _SOUNDS_ALIKE.get(letter, ""))
            if bonus and at > 1:  # from other words this short, a dropped letter makes too many real ones
                yield before + after
