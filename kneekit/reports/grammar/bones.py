"""Which bones a claim is about."""

from kneekit.reports.grammar.claims import Claim
from kneekit.reports.lexicons.context import Kind, context_words

LONGEST_CLAUSE = 60  # characters

BONES: tuple[Kind, ...] = ("femur", "tibia", "eminence", "fibula", "patella")


def bones_of(claim: Claim, text: str) -> set[Kind]:
    """Those in the claim's own words, or else earlier in its clause."""
    start, end = claim.span
    clause = max(text.rfind(mark, max(0, start - LONGEST_CLAUSE), start) for mark in ".;\n") + 1
    bones: set[Kind] = set()
    for first in (start, max(clause, start - LONGEST_CLAUSE)):
        bones = bones or {bone for bone in BONES if context_words(bone).search(text, first, end)}
    return bones - {"tibia"} if "eminence" in bones else bones


def is_in_another_bone(claim: Claim, other: Claim, text: str) -> bool:
    """Whether both name their bones, and share none. The eminence is part of the tibia."""
    own, others = (
        {"tibia" if bone == "eminence" else bone for bone in bones_of(each, text)} for each in (claim, other)
    )
    return bool(own and others) and own.isdisjoint(others)
