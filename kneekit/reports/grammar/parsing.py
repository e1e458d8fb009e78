"""The grammar's steps in order: from sentences to claims, each with its knee and its surroundings."""

from dataclasses import replace
from functools import lru_cache

from kneekit.reports.grammar.claims import DENIED, DISTANT, UNSIDED, Claim, find_claims
from kneekit.reports.grammar.knees import SIDE_OF
from kneekit.reports.grammar.lists import share_statements
from kneekit.reports.grammar.phrases import Phrase, find_phrases
from kneekit.reports.grammar.scope import resolve_scope
from kneekit.reports.grammar.sites import Context, find_sites
from kneekit.reports.lexicons.tags import (
    COMPARTMENTS,
    DEGREES,
    LESIONS,
    LINKS,
    NEGATION,
    NORMALITY,
    SIDES,
    SITES,
    TAGS,
    Tag,
    Term,
    tags_of,
)
from kneekit.reports.text.sections import Sentence
from kneekit.vocabulary import Side

SENTENCE = "sentence:"
"""Prefix of a feature: the tag is asserted somewhere in the claim's sentence, or stands in its heading."""
NO = "no:"
"""The tag is denied somewhere in the claim's sentence."""
REPORT = "report:"
"""The tag is asserted somewhere in the report. Trauma counts in the referral too."""

_PREFIXED = {prefix: {tag: prefix + tag for tag in TAGS.values()} for prefix in (SENTENCE, NO, REPORT)}
FEATURES = frozenset(
    {DENIED, UNSIDED, DISTANT, *TAGS, *(name for names in _PREFIXED.values() for name in names.values())}
)
"""All that a rule of the score table can test."""

_NAMES_A_KNEE = frozenset({*SIDE_OF, Tag.PAIR})
_ONLY_NAMING = SITES | SIDES | LINKS | {Tag.ANTERIOR, Tag.POSTERIOR, Tag.PAIR}
_HAS_A_SCOPE = NEGATION | {Tag.EXCLUDED, Tag.POSSIBLE}
_VAGUE = frozenset({Tag.ABNORMAL, Tag.SIGNAL, Tag.LESION})


def parse(sentences: list[Sentence], tested: frozenset[str]) -> list[Claim]:
    """Every claim, with those features of its sentence and its report that are ``tested`` by some rule."""
    in_sentence, in_denial, in_report = _tags_behind(tested)
    context, knee = Context(), Side.UNKNOWN
    heading: Sentence | None = None
    awaits_value = False  # whether the heading has not yet been followed by a statement
    value_was_inline = False  # whether that statement shared the heading's line, so that the next line ends the heading
    claims: list[Claim] = []
    asserted: set[Tag] = set()
    for sentence in sentences:
        if sentence.aside:
            if sentence.tags.isdisjoint(NEGATION):
                asserted |= sentence.tags & {Tag.TRAUMA}
            continue
        if sentence.is_heading:
            if sentence.tags or sentence.starts_line or not awaits_value:
                heading, awaits_value = sentence, True
                _enter(sentence, context)
            knee = _knee(sentence.tags, knee)
            continue
        if awaits_value:
            value_was_inline = not sentence.starts_line
        elif sentence.after_blank or (value_was_inline and sentence.starts_line):
            context.previous = [] if sentence.after_blank else context.previous or context.heading
            heading, context.heading = None, []
        terms = _with_heading(heading, sentence) if heading and awaits_value else sentence.terms
        awaits_value = False
        phrases = _phrases(terms, sentence.tags if terms is sentence.terms else tags_of(terms), sentence.end, context)
        share_statements(phrases)
        here: set[Tag] = set()
        denied: set[Tag] = set()
        for phrase in phrases:
            (denied if phrase.denied else here).update(phrase.tags)
            if not _NAMES_A_KNEE.isdisjoint(phrase.tags):
                knee = _knee(phrase.tags, knee)
            phrase.knee = knee
        asserted |= here
        found = find_claims(phrases, context)
        if Tag.UNASSESSED in sentence.tags:
            found = [claim for claim in found if not claim.phrase.denied]
        if found:
            if heading:
                here |= heading.tags - LESIONS
            around = [*map(_PREFIXED[SENTENCE].__getitem__, here & in_sentence)]
            if denied:
                around += map(_PREFIXED[NO].__getitem__, denied & in_denial)
            for claim in found:
                claim.features.update(around)
            claims += found
    everywhere = {_PREFIXED[REPORT][tag] for tag in asserted & in_report}
    for claim in claims:
        claim.features |= everywhere
    return claims


@lru_cache
def _tags_behind(features: frozenset[str]) -> list[set[Tag]]:
    """For each prefix, the tags that have it among these features."""
    return [{tag for tag, name in names.items() if name in features} for names in _PREFIXED.values()]


def _phrases(terms: list[Term], tags: set[Tag], end: Term, context: Context) -> list[Phrase]:
    phrases = find_phrases(terms, tags, end)
    if end.tag is Tag.QUESTION or not tags.isdisjoint(_HAS_A_SCOPE):
        resolve_scope(phrases, questioned=end.tag is Tag.QUESTION)
    find_sites(phrases, context)
    return phrases


def _knee(tags: set[Tag], current: Side) -> Side:
    if tags.isdisjoint(_NAMES_A_KNEE):
        return current
    named = [side for tag, side in SIDE_OF.items() if tag in tags]
    if len(named) > 1 or (Tag.PAIR in tags and Tag.KNEE in tags):
        return Side.UNKNOWN
    return named[0] if named else current


def _enter(heading: Sentence, context: Context) -> None:
    """Take up a heading's sites. One that names a compartment also governs the headings nested under it."""
    if heading.section or Tag.KNEE in heading.tags or Tag.PAIR in heading.tags:
        context.region = []
    # A bare side under "Menisci:" is a meniscus, so the heading before stays in view for this one.
    outer = Context([site for site in context.heading if site.kind not in COMPARTMENTS], context.region)
    if heading.tags.isdisjoint({Tag.MEDIAL, Tag.LATERAL}) or (heading.after_blank and Tag.MENISCUS not in heading.tags):
        outer.heading = []
    sites = [site for phrase in _phrases(heading.terms, heading.tags, heading.end, outer) for site in phrase.sites]
    context.heading, context.previous = sites, []
    if Tag.CARTILAGE not in heading.tags and (regions := [site for site in sites if site.kind in COMPARTMENTS]):
        context.region = regions
    elif heading.after_blank and heading.tags.isdisjoint({Tag.CARTILAGE, Tag.MENISCUS, Tag.COLLATERAL}):
        context.region = []


def _with_heading(heading: Sentence, value: Sentence) -> list[Term]:
    """A heading that names a lesion, such as "Effusion:", is the subject of a value that names none: "Small"."""
    if heading.tags.isdisjoint(LESIONS):
        return value.terms
    links = [at for at, term in enumerate(value.terms) if term.tag in LINKS and at]
    # "Cruciates and collaterals are normal" is one answer.
    opening = next((at for at in links if any(term.tag not in _ONLY_NAMING for term in value.terms[:at])), None)
    opening = len(value.terms) if opening is None else opening
    first = {term.tag for term in value.terms[:opening]}
    if first & LESIONS - _VAGUE or not first:
        return value.terms
    if first & NEGATION or (first & NORMALITY and not first & DEGREES):
        denial = replace(
            value.terms[0],
            tag=Tag.NOT,
            start=heading.terms[0].start - 1,
            end=value.terms[opening - 1].end,
            place=heading.terms[0].place,
        )
        subjects = [term.retagged(Tag.OR) if term.tag in LINKS else term for term in heading.terms]
        return [denial, *subjects, *value.terms[opening:]]
    return heading.terms + value.terms
