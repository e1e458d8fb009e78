"""What a word or a term means, worked out once for all the reports that use it."""

from dataclasses import dataclass, field
from functools import lru_cache

from kneekit.reports.lexicons.tags import Tag
from kneekit.reports.text.normalise import PLACEHOLDER

SHARED = "la"  # the file of stems that many languages share
CACHED_SENSES = 2**14
HASH = "#"

PASSED_OVER = frozenset({Tag.JOINER, Tag.FILLER})


@dataclass(slots=True, eq=False)
class TermNode:
    """A node in the tree of terms: what the words so far mean, and the word patterns that may follow."""

    meanings: dict[str, tuple[Tag, ...]] = field(default_factory=dict)
    """By language."""
    following: dict[str, "TermNode"] = field(default_factory=dict)
    tags: tuple[Tag, ...] | None = None
    """What it means, if that is the same wherever it stands."""
    particle: bool = False
    """A link or a negator so short that another language may spell something else the same way."""


_PUNCTUATION = {
    **dict.fromkeys(".!", Tag.STOP),
    **dict.fromkeys(",()[]", Tag.COMMA),
    **dict.fromkeys("+&", Tag.AND),
    **dict.fromkeys(":=", Tag.COLON),
    **dict.fromkeys("*|", Tag.DASH),
    "/": Tag.OR,
    ";": Tag.BUT,
    "?": Tag.QUESTION,
    "¿": Tag.QUERY,
    PLACEHOLDER: Tag.PLACEHOLDER,
    "-": Tag.DASH,
    "\n": Tag.NEWLINE,
}
MARKS = {mark: (TermNode(tags=(tag,)),) for mark, tag in _PUNCTUATION.items()} | {
    "(+)": (TermNode(tags=(Tag.SEEN,)),),
    "(-)": (TermNode(tags=(Tag.NONE,)),),
    HASH: (TermNode(tags=(Tag.FRACTURE,)),),
}


@dataclass(frozen=True, slots=True)
class Sense:
    """What one match in a report means."""

    nodes: tuple[TermNode, ...]
    """One, several for a compound, or none for a word that the lexicon lacks."""
    tags: tuple[Tag, ...] | None
    """Without those that are passed over. None if the neighbouring words must decide."""
    votes: tuple[str, ...]
    """The languages that it may belong to, which help to decide what its neighbours mean."""
    voters: int
    """Its nodes that vote for more than the shared stems. A word that several languages spell alike is one."""


@lru_cache(CACHED_SENSES)
def sense_of(nodes: tuple[TermNode, ...]) -> Sense:
    meant = [node for node in nodes if node.tags or not all(map(PASSED_OVER.issuperset, node.meanings.values()))]
    tags = tuple(tag for node in meant for tag in node.tags or () if tag not in PASSED_OVER)
    voting = [node.meanings for node in nodes if not node.particle]
    return Sense(
        nodes,
        tags if all(node.tags for node in meant) else None,
        votes=tuple(language for meanings in voting for language in meanings),
        voters=sum(bool(meanings.keys() - {SHARED}) for meanings in voting),
    )
