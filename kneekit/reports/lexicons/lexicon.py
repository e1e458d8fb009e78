"""The union lexicon: every language's terms in one index, loaded from validated TOML files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, RootModel, StringConstraints, field_validator

from kneekit.arguments import as_list
from kneekit.errors import did_you_mean
from kneekit.files.atomic import PathLike
from kneekit.reports.collector import cycle_collector_paused
from kneekit.reports.datafiles import read_toml
from kneekit.reports.errors import ReportError
from kneekit.reports.lexicons.memo import Memo
from kneekit.reports.lexicons.patterns import NUMBER, NUMERAL, NUMERALS, UPPER_NUMERAL, spellings
from kneekit.reports.lexicons.senses import CACHED_SENSES, MARKS, SHARED, Sense, TermNode, sense_of
from kneekit.reports.lexicons.slips import Slips
from kneekit.reports.lexicons.tags import LESIONS, LINKS, NEGATION, NORMALITY, SIDES, SITES, TAGS, Tag
from kneekit.reports.text.normalise import fold, in_one_script

LEXICONS = Path(__file__).parent
UNREAD_LANGUAGES = LEXICONS / "word_lists" / "unread_languages.toml"
LANGUAGE_NAMES = LEXICONS / "word_lists" / "language_names.toml"

LONGEST_PARTICLE = 2  # letters
LONGEST_WORD = 60  # the longest real compounds have about 45 letters; the cap keeps time linear
TYPO_FROM_LETTERS = 7  # shorter stems are one slip away from too many real words
SHORTEST_GLUED = 4  # letters of a word that a negator is glued to
CACHED_WORDS = 2**17

LexiconPaths: TypeAlias = PathLike | Sequence[PathLike]
_Nodes: TypeAlias = tuple[TermNode, ...]

_WORTH_MENDING = SITES | LESIONS | SIDES | NORMALITY | {Tag.UNSEEN, Tag.WITHOUT}
_VERBS = frozenset({Tag.SEEN})
_GLUED = frozenset({Tag.NOT, Tag.WITHOUT})


class LexiconFile(BaseModel):
    """One language's file."""

    model_config = ConfigDict(extra="forbid")

    language: Annotated[str, StringConstraints(min_length=1)]
    respell: dict[Annotated[str, StringConstraints(min_length=1, max_length=1)], str] = {}
    """Another way in which a letter is typed. Each term also matches with these replacements."""
    zero_point: list[Annotated[str, StringConstraints(pattern="^[a-z]+$")]] = []
    """Words that a careless search and replace has put for ``0.`` inside numbers."""
    terms: dict[str, list[str]]
    """Terms by meaning, which is one tag or several with spaces between."""

    @field_validator("language")
    @classmethod
    def _as_a_code(cls, language: str) -> str:
        """``IT``, ``it-CH`` and ``Italian`` are all ``it``."""
        name = fold(language).text.strip()
        if not name or not name.isprintable():
            raise ValueError('give the code of a language, as in language = "it"')
        name = re.sub(r"^([a-z]{2,3})[-_](?:[a-z]{2}|latn|cyrl)$", r"\1", name)
        return _codes_by_name().get(name, name)


@cache
def _codes_by_name() -> dict[str, str]:
    names = read_toml(LANGUAGE_NAMES, RootModel[dict[str, str]], "word list").root
    return {name: code for code, others in names.items() for name in fold(others).text.split()}


@dataclass(slots=True)
class Word:
    """What the lexicon knows of one word."""

    patterns: tuple[str, ...]
    """The word patterns that match it, the most specific first."""
    parts: tuple[TermNode, ...]
    """Its meaning when it stands alone: one node, or several for a compound."""
    endings: tuple[TermNode, ...]
    """The parts of a compound that follow its start."""
    openings: tuple[TermNode, ...]
    """The longer terms that it may begin."""
    followers: frozenset[str]
    """The second words of those terms, as patterns."""
    sense: Sense
    """That of its parts, or of the punctuation mark that it is."""
    is_unknown: bool
    """Whether the lexicon lacks it, though it is long enough to matter."""


class Lexicon:
    """Terms of all languages together. Build one with :func:`load_lexicon`."""

    def __init__(self, paths: Iterable[PathLike]) -> None:
        self.languages: set[str] = set()
        self.zero_points: set[str] = set()
        self._first: dict[str, TermNode] = {}
        self._patterns: set[str] = set()
        for path in paths:
            self._add(path)
        self._stem_starts = {key[:end] for key in self._patterns if key[-1] == "*" for end in range(1, len(key))}
        self._compound_parts = {key.strip("*"): node for key, node in self._first.items() if key[0] == "*"}
        self._parts_by_start: dict[str, list[str]] = {}
        for part in sorted(self._compound_parts, key=len):
            self._parts_by_start.setdefault(part[:3], []).append(part)
        self._whole_terms = {key for key, node in self._first.items() if node.meanings}
        meant = {pattern: _tags(node) for pattern, node in self._first.items() if node.meanings}
        self._near_misses = _index_near_misses(meant)
        self._mendable_starts = {key[:4] for key in self._near_misses}
        self._slips = Slips(meant)
        self._negators = {key: self._first[key] for key, tags in meant.items() if tags & _GLUED and key.isalpha()}
        unread = read_toml(UNREAD_LANGUAGES, RootModel[dict[str, str]], "word list").root
        self.unread_words = frozenset(
            word for code, words in unread.items() if code not in self.languages for word in fold(words).text.split()
        ).difference(self._first)
        """Common words of languages that share medical stems with ours, but whose negations we would miss."""
        self.word = Memo(self._look_up, CACHED_WORDS).__getitem__
        self.meanings = Memo(self._meanings, CACHED_WORDS).__getitem__
        self._shared_word = lru_cache(CACHED_WORDS)(self._word)

    def _add(self, path: PathLike) -> None:
        file = read_toml(path, LexiconFile, "lexicon")
        self.languages.add(file.language)
        self.zero_points.update(file.zero_point)
        defined: dict[tuple[str, ...], str] = {}
        for meaning, terms in file.terms.items():
            for name in meaning.split() or [meaning]:
                if name not in TAGS:
                    hint = did_you_mean(name.lower(), TAGS)
                    raise ReportError(f"{path}: '{name}' is not a tag.{hint} docs/reference/lexicons.md lists them.")
            tags = tuple(TAGS[name] for name in meaning.split())
            try:
                found = [words for term in terms for words in sorted(spellings(term, file.respell))]
            except ValueError as error:
                raise ReportError(f"{path}, under '{meaning}': {error}.") from error
            for words in found:
                if defined.setdefault(words, meaning) != meaning:
                    raise ReportError(
                        f"{path}: '{' '.join(words)}' is under both '{defined[words]}' and '{meaning}'. Keep one."
                    )
                self._insert(words, file.language, tags)

    def _insert(self, words: tuple[str, ...], language: str, tags: tuple[Tag, ...]) -> None:
        self._patterns.update(words)
        following = self._first
        for word in words:
            node = following.get(word) or following.setdefault(word, TermNode())
            following = node.following
        node.meanings[language] = tags

        if len(words) == 1 and len(words[0]) <= LONGEST_PARTICLE and language != SHARED:
            node.particle |= tags[0] in LINKS or tags[0] in NEGATION
        node.tags = None if node.particle or len(set(node.meanings.values())) > 1 else tags

    def _look_up(self, token: str) -> Word:
        word, *others = in_one_script(token[:LONGEST_WORD])
        if others:
            word = max(word, *others, key=lambda spelling: len(self._matching(spelling)))
        patterns = self._matching(word)
        start, endings = self._parts(word, patterns)
        is_known = start or endings or any(len(pattern) > 4 or pattern == word for pattern in patterns)
        mended = "" if is_known else self._mend(word) or self._slips.mend(word)
        if mended:
            patterns = self._matching(mended)
            start, endings = self._parts(mended, patterns)
        if not (patterns or start):
            start, endings = self._glued_denial(word) or start, endings
        is_unknown = not (start or endings) and len(token) > LONGEST_PARTICLE and token.isalpha()
        return self._shared_word(patterns, start, endings, MARKS.get(token, ()), is_unknown)

    def _word(self, patterns: tuple[str, ...], start: _Nodes, endings: _Nodes, mark: _Nodes, is_unknown: bool) -> Word:
        """The forms of one stem share a record, and so do all unknown words. Few records are quick to reach."""
        openings = tuple([node for node in map(self._first.get, patterns) if node and node.following])
        parts = start + endings
        return Word(patterns, parts, endings, openings, _followers(openings), sense_of(parts or mark), is_unknown)

    def _meanings(self, token: str) -> frozenset[Tag]:
        """All that a word can mean on its own, in any language."""
        return frozenset(tag for part in self.word(token).parts for tags in part.meanings.values() for tag in tags)

    def _matching(self, word: str) -> tuple[str, ...]:
        candidates = [word] if word not in (NUMBER, NUMERAL) else []
        starts = list(takewhile(self._stem_starts.__contains__, accumulate(word)))
        candidates += [start + "*" for start in reversed(starts)]
        if word in NUMERALS:
            candidates += [NUMERAL, UPPER_NUMERAL] if NUMERALS[word] > 1 else [NUMERAL]
        if not word.isalpha() and any(map(str.isdigit, word)):
            candidates.append(NUMBER)
        return tuple(filter(self._patterns.__contains__, candidates))

    def _parts(self, word: str, patterns: tuple[str, ...]) -> tuple[tuple[TermNode, ...], tuple[TermNode, ...]]:
        """The best match at the start of a word, if any, and the parts of a compound in the rest, longest first."""
        stem = next(filter(self._whole_terms.__contains__, patterns), "")
        parts = self._parts_in(word)
        if len(stem.rstrip("*")) < len(parts.get(0, "")):
            stem = f"*{parts[0]}*"
        done, endings = len(stem.strip("*")), []
        for at, part in parts.items():
            if at >= done:
                endings.append(self._compound_parts[part])
                done = at + len(part)
        return (self._first[stem],) if stem else (), tuple(endings)

    def _parts_in(self, word: str) -> dict[int, str]:
        """The longest part of a compound that starts at each letter, where any does."""
        parts = {}
        for at in range(len(word) - 2):
            for part in self._parts_by_start.get(word[at : at + 3], ()):
                if word.startswith(part, at):
                    parts[at] = part
        return parts

    def _glued_denial(self, word: str) -> tuple[TermNode, ...]:
        """A negator and a lesion or a verb, with no space between them: "nofracture"."""
        for length in range(2, min(6, len(word) - SHORTEST_GLUED + 1)):
            if word[:length] in self._negators:
                start, _ = self._parts(word[length:], self._matching(word[length:]))
                is_long = len(word) - length >= TYPO_FROM_LETTERS - 1
                if start and _tags(start[0]) & (LESIONS | _VERBS if is_long else _VERBS):
                    return (self._negators[word[:length]], *start)
        return ()

    def _mend(self, word: str) -> str:
        """The word respelt, if one letter dropped, doubled or swapped with the next hides a long stem."""
        if self._mendable_starts.isdisjoint((word[:4], word[:2] + word[3:5], word[:3] + word[4:5])):
            return ""  # the usual case: it does not even start like one
        for length in range(len(word), TYPO_FROM_LETTERS - 2, -1):
            start, rest = word[:length], word[length:]
            for key in (start, *_one_dropped(start)):
                stem = self._near_misses.get(key, "")
                if stem and (
                    key == start or sorted(start) == sorted(stem) or (key == stem and set(start) == set(stem))
                ):
                    return stem + rest
        return ""


def _index_near_misses(patterns: dict[str, set[Tag]]) -> dict[str, str]:
    """Long stems of sites and lesions, under their own spelling and under each with one letter dropped."""
    index: dict[str, str] = {}
    for pattern, tags in patterns.items():
        stem = pattern.strip("*")
        if len(stem) >= TYPO_FROM_LETTERS and not tags.isdisjoint(_WORTH_MENDING):
            index.update(dict.fromkeys((stem, *_one_dropped(stem)), stem))
    return index


@lru_cache(CACHED_SENSES)
def _followers(openings: tuple[TermNode, ...]) -> frozenset[str]:
    return frozenset().union(*[node.following for node in openings])


def _tags(node: TermNode) -> set[Tag]:
    return set().union(*node.meanings.values())


def _one_dropped(word: str) -> Iterator[str]:
    """The first two letters and the last are kept: a slip there usually makes another word."""
    return (word[:at] + word[at + 1 :] for at in range(2, len(word) - 1))


def load_lexicon(extra: LexiconPaths = ()) -> Lexicon:
    """Load the built-in languages, with any terms of your own.

    Args:
        extra: A TOML file of terms, or several. A term replaces a built-in one with the same spelling and language.

    Returns:
        What :func:`read_report` takes as ``lexicon``.

    Example:
        >>> read_report("Senza versamento.", lexicon=load_lexicon("it.toml"))["Effusion"].state
    """
    paths = as_list(extra)
    return _compiled(paths) if paths else _built_in()


@cache
def _built_in() -> Lexicon:
    return _compiled([])


def _compiled(extra: list[PathLike]) -> Lexicon:
    with cycle_collector_paused():
        return Lexicon([*sorted(LEXICONS.glob("*.toml")), *extra])
