"""Judging whether the words on either side of a break are one sentence.

Statements without stops are set apart by blank lines too, so two halves are joined only if one cannot stand alone.
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.tags import (
    DEGREES,
    LESIONS,
    LIGAMENTS,
    LINKS,
    NEGATION,
    NORMALITY,
    PREDICATES,
    SECTIONS,
    SIDES,
    SITES,
    Tag,
    Term,
    tags_of,
)
from kneekit.reports.text.normalise import WORD
from kneekit.reports.text.tagging import tag
from kneekit.reports.text.unwrap import ends_open, starts_an_item

LONGEST_ATTRIBUTE = 10  # letters, as in "no popliteal / cyst". A longer word is a compound, which is complete
GREEK_OR = "η "  # without its accent, it is also "the"

DENYING = NEGATION - {Tag.VANISHED, Tag.NONE}
VERBS = frozenset({Tag.SEEN, Tag.UNSEEN, Tag.TRACED, Tag.EXCLUDED, Tag.UNASSESSED})

_HEADING_ENDS = frozenset({Tag.COLON, Tag.DASH, Tag.NEWLINE})
_ENDS = _HEADING_ENDS | {Tag.STOP, Tag.QUESTION}
_MAY_DENY = NEGATION | {Tag.EXCLUDED}
_CONJUNCTIONS = frozenset({Tag.AND, Tag.OR, Tag.NOR})
_DENYING_LINKS = frozenset({Tag.WITHOUT, Tag.NOR})
_ADJECTIVES = DEGREES | {Tag.ACUTE, Tag.CHRONIC, Tag.INCREASED, Tag.SUBCHONDRAL, Tag.OSTEOCHONDRAL, Tag.PATTERN}
_PLACES = SITES - {Tag.OTHER} | SIDES | {Tag.ANTERIOR, Tag.POSTERIOR}
_MAY_BE_MISSING = LIGAMENTS | {Tag.MENISCUS}
_OWN_SUBJECTS = _MAY_BE_MISSING - {Tag.LIGAMENT} | {Tag.EFFUSION, Tag.SYNOVITIS, Tag.CONTUSION, Tag.FRACTURE, Tag.CYST}
_IN_AN_OPEN_DENIAL = DENYING | _PLACES | _ADJECTIVES | {Tag.SEEN, Tag.TRACED}
_IN_A_CLOSING_DENIAL = DENYING | VERBS | {Tag.INCREASED, Tag.LIKELY, Tag.BUT, Tag.COMMA}


@dataclass(frozen=True)
class Break:
    """Folded text on either side of a break. ``before`` does not end in a stop."""

    before: str
    after: str
    lexicon: Lexicon
    falls_to_lower_case: bool = False
    """Whether a sentence that opened with a capital goes on, after a blank line or a page's end, without one."""

    def is_inside_a_sentence(self) -> bool:
        if starts_an_item(self.after):
            return False
        if self.before.endswith((":", " -")):
            return self._is_an_answer()
        is_open = ends_open(self.before, self.lexicon)
        if not is_open and self._is_plainly_between_statements():
            return False
        if self._next and self._next[0].tag in SECTIONS:
            return False
        if is_open:  # but "weist keinen Riss auf" is whole
            return not self._may_be_last or tags_of(self._item).isdisjoint(PREDICATES)
        signs = (self._splits_a_term, self._is_denied_after, self._goes_on_with_a_list, self._awaits_a_lesion)
        return any(sign() for sign in signs) or self._only_adds_a_place()

    def opens_a_denied_list(self) -> bool:
        """Like "no evidence of", before a colon or bullets."""
        if not ends_open(self.before, self.lexicon) or self._may_be_last:
            return False
        tags = tags_of(self._sentence)
        return bool(tags & DENYING) and tags <= DENYING | {Tag.SEEN} and not self._terms[-1].unknown

    @property
    def _may_be_last(self) -> bool:
        return context_words("may_be_last").fullmatch(self._last_word) is not None

    @cached_property
    def _last_word(self) -> str:
        return "".join(WORD.findall(self.before[-40:])[-1:])

    @property
    def _next_line(self) -> str:
        return self.after.partition("\n")[0]

    @cached_property
    def _terms(self) -> list[Term]:
        """Those before the break, and then a line end that counts the unknown words after them."""
        return tag(self.before, self.lexicon).terms

    @cached_property
    def _sentence(self) -> list[Term]:
        return _since(self._terms[:-1], _ENDS)

    @cached_property
    def _item(self) -> list[Term]:
        """The sentence after its last link. "Without" and "nor" are links that belong to what follows."""
        rest = _since(self._sentence, LINKS | _DENYING_LINKS)
        link = self._sentence[: len(self._sentence) - len(rest)][-1:]
        return link + rest if tags_of(link) & _DENYING_LINKS else rest

    @cached_property
    def _denies(self) -> bool:
        return not tags_of(_since(self._sentence, {Tag.BUT})).isdisjoint(DENYING)

    @cached_property
    def _rest(self) -> list[Term]:
        """The sentence after the break, with the term that ends it."""
        terms = tag(self._next_line, self.lexicon).terms
        return terms[: next(at for at, term in enumerate(terms) if term.tag in _ENDS) + 1]

    @cached_property
    def _next(self) -> list[Term]:
        """Its first item, with any link that it opens with."""
        rest = self._rest[:-1]
        return rest[: next((at for at, term in enumerate(rest) if at and term.tag in LINKS | {Tag.NOR}), len(rest))]

    def _is_plainly_between_statements(self) -> bool:
        """A quick test for usual cases: nothing nearby denies, or one line ends in a lesion as in a list."""
        if self.falls_to_lower_case:
            return False
        nearby = WORD.findall(f"{self.before.rpartition('. ')[2]} {self._next_line.partition('. ')[0]}")
        if all(map(_MAY_DENY.isdisjoint, map(self.lexicon.meanings, nearby))):
            return True
        if self.lexicon.meanings(self._last_word).isdisjoint(PREDICATES):
            return False
        first = [self.lexicon.meanings(word) for word in WORD.findall(self.after[:30])[:2]]
        is_linked = not first or not first[0].isdisjoint(_CONJUNCTIONS | {Tag.JOINER})
        return not is_linked and any(not meanings.isdisjoint(PREDICATES | SITES) for meanings in first)

    def _is_an_answer(self) -> bool:
        """Like "Effusion: / none"."""
        first_words = WORD.findall(self._next_line.partition(".")[0])
        if any(self.lexicon.meanings(word) & (PREDICATES | _PLACES) for word in first_words):
            return False
        tags = tags_of(self._rest[:-1])
        is_a_bare_no = bool(tags & NEGATION) and tags <= NEGATION | VERBS and self._ends_there()
        return is_a_bare_no and not any(term.unknown for term in self._rest)

    def _ends_there(self) -> bool:
        """Whether the words after the break are a whole sentence's end, and not just the start of the next one."""
        end = self._rest[-1]
        last_word = "".join(WORD.findall(self.after[: end.start])[-1:])
        if end.tag is not Tag.NEWLINE or not self.after[end.end :].strip():
            return end.tag is not Tag.COLON
        is_open = ends_open(last_word, self.lexicon) or Tag.FILLER in self.lexicon.meanings(last_word)
        return not is_open and (self._rest[0].tag is not Tag.SEEN or len(self._rest) < 3)

    def _splits_a_term(self) -> bool:
        """Like "negative / for", "bone / bruise". But not "Derrame: no / Se observa"."""
        words = self.before[-60:].rpartition("\n")[2]
        terms = tag(f"{words} {self._next_line[:40]}", self.lexicon).terms
        spanning = [term for term in terms if term.start < len(words) < term.end]
        return bool(spanning) and (bool(self._sentence[:-1]) or not self._follows_a_question())

    def _is_denied_after(self) -> bool:
        """Like "a fracture / is not seen", "kırık / izlenmedi"."""
        rest, sentence = tags_of(self._rest[:-1]), tags_of(self._sentence)
        if rest.isdisjoint(DENYING | {Tag.EXCLUDED}) or sentence.isdisjoint(PREDICATES | SITES):
            return False
        if not tags_of(self._item).isdisjoint(DENYING | NORMALITY):
            return False
        words = WORD.findall(self.after[: self._rest[-1].start])
        if rest <= _IN_A_CLOSING_DENIAL and not any(term.unknown for term in self._rest):
            return self._ends_there() and (len(words) > 1 or bool(rest & VERBS) or self.falls_to_lower_case)
        opens_with_no = self._rest[0].tag in DENYING | {Tag.SEEN} and not rest.isdisjoint(PREDICATES)
        if opens_with_no or not sentence.isdisjoint(VERBS | DENYING | NORMALITY):
            return False
        is_genitive = bool(words) and context_words("genitive").fullmatch(words[0]) is not None
        is_linked = self._rest[0].tag is Tag.AND
        return self._rest[-2].tag in DENYING | VERBS and (is_genitive or is_linked or self.falls_to_lower_case)

    def _goes_on_with_a_list(self) -> bool:
        """Like "no fracture / or effusion"."""
        if not (self._denies and self._next and self._next[0].tag in _CONJUNCTIONS):
            return False
        rest = tags_of(self._rest)
        is_bare = rest.isdisjoint(NORMALITY) and rest & PREDICATES and not any(term.unknown for term in self._rest)
        if self.after.lstrip().startswith(GREEK_OR) and rest & VERBS:
            is_bare = False
        return self.falls_to_lower_case or bool(is_bare and self._next[0].tag is not Tag.AND)

    def _awaits_a_lesion(self) -> bool:
        """Whether a denial has named no lesion yet, and the words after the break can be that lesion."""
        item, following = tags_of(self._item), tags_of(self._next)
        if not (self._denies and following) or following & DENYING:
            return False
        if context_words("last_in_a_denial").fullmatch(self._last_word) or item & (PREDICATES - {Tag.INCIDENTAL}):
            return False
        if self.falls_to_lower_case:
            return True
        if not item or self._may_be_last or not item <= _IN_AN_OPEN_DENIAL:
            return False
        last, first = self._item[-1], self._next[0]
        ends_in_a_noun = self.lexicon.meanings(self._last_word) & (DENYING | {Tag.FILLER}) == {Tag.FILLER}  # "signs"
        ends_in_no = last.tag in DENYING and not self._terms[-1].unknown and not ends_in_a_noun
        if ends_in_no and (last.tag in _DENYING_LINKS or Tag.SEEN in item):  # "there is no", "the meniscus shows no"
            return True
        if self._terms[-1].unknown or any(term.unknown for term in self._item):  # "no loose bodies" is whole
            return ends_in_a_noun and first.tag in LESIONS and self.after[: first.start].strip() != ""
        if following & NORMALITY and not (ends_in_no and first.tag in NORMALITY):
            return False
        opens_with_a_lesion = first.tag in LESIONS | {Tag.MARROW, Tag.LIGAMENT} and not first.unknown
        if item & _MAY_BE_MISSING:  # "the ACL is not seen" is whole
            return (opens_with_a_lesion or ends_in_no) and following.isdisjoint(_OWN_SUBJECTS)
        if last.tag in SITES:
            return opens_with_a_lesion and len(self._last_word) <= LONGEST_ATTRIBUTE
        if item.isdisjoint(DENYING):  # a later item of a list, as in "no fracture or significant"
            return last.tag in _ADJECTIVES and opens_with_a_lesion
        if self._item != self._sentence and last.tag in DENYING | VERBS and not ends_in_a_noun:
            return first.tag in LESIONS | _ADJECTIVES  # "but not" may end a sentence
        is_bare = self._item == self._sentence and item <= DENYING | VERBS and not ends_in_a_noun
        return not (is_bare and self._follows_a_question())

    def _only_adds_a_place(self) -> bool:
        """Like "a tear / of the medial meniscus"."""
        rest = tags_of(self._rest)
        is_a_place = bool(rest & _PLACES) and rest.isdisjoint(PREDICATES | DENYING | VERBS)
        return self.falls_to_lower_case and is_a_place and self._rest[-1].tag is Tag.STOP

    def _follows_a_question(self) -> bool:
        """Whether the sentence stands after a heading that "no" would answer, as "Effusion:" and "Contrast:" are."""
        terms = self._terms[: -len(self._sentence) - 1]
        ends = _since(terms, tags_of(terms) - _HEADING_ENDS)
        heading = tags_of(_since(terms[: len(terms) - len(ends)], _ENDS))
        if not ends or heading & {Tag.FINDINGS, Tag.CONCLUSION}:
            return False
        if heading & _PLACES and heading.isdisjoint(PREDICATES):
            return not tags_of(self._next).isdisjoint(SITES)  # "Bones: no / fracture"
        if ends[0].tag is not Tag.NEWLINE:
            return bool(heading or ends[0].unknown)
        return bool(heading or ends[0].unknown) and heading.isdisjoint(NORMALITY | NEGATION | _ADJECTIVES | {Tag.SEEN})


def _since(terms: list[Term], tags: Container[Tag]) -> list[Term]:
    """The terms after the last one that has any of these tags."""
    return terms[max((at + 1 for at, term in enumerate(terms) if term.tag in tags), default=0) :]
