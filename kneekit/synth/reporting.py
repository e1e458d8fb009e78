"""A radiologist who reads the phantom, in one of nine languages, and who is sometimes wrong."""

import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from kneekit.errors import RecipeError
from kneekit.findings import FINDINGS, POSITIVE_ABOVE, State
from kneekit.vocabulary import Side

LANGUAGES = ("en", "es", "tr", "hr", "el", "de", "bg", "nl", "fr")
NORMAL_STATED = 0.7  # how often a healthy structure is mentioned at all
IMPRESSION_WRITTEN = 0.6
WRAP_COLUMNS = 72

# Each finding's table in a phrase file and, where two findings share a table, its place in `which`.
_TABLES = dict(
    zip(
        FINDINGS,
        [("acl", 0), ("mcl", 0), ("meniscus", 0), ("meniscus", 1), ("compartment", 0), ("compartment", 1)]
        + [(name, 0) for name in ("patellofemoral", "effusion", "synovitis", "bakers", "contusion", "fracture")],
        strict=True,
    )
)
# What stands between two sentences, between a section's heading and its text, and between two sections.
_JOINTS = {
    "headed": ("\n", "\n", "\n\n"),
    "value-below": ("\n", "\n", "\n\n"),
    "lines": ("\n- ", "\n- ", "\n\n"),
    "paragraphs": (" ", "\n", "\n\n"),
    "wrapped": (" ", " ", "\n"),
    "line": (" ", " ", " "),
    "positives": (" ", " ", " "),
    "glued": ("", " ", ""),
}


@dataclass(frozen=True)
class ReportNoise:
    """How often reports go wrong."""

    omit_rate: float = 0.04
    """The share of the findings that are there and go unmentioned."""
    overcall_rate: float = 0.02
    """The share of the negative findings that are called positive."""
    duplicate_rate: float = 0.02
    """The share of studies that get a site's normal template, whatever they show."""

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            if not 0 <= rate <= 1:
                raise RecipeError(f"{name} is {rate}. Give a number from 0 to 1.")


class Report(NamedTuple):
    text: str
    language: str
    states: dict[str, State]
    """What the text says of each finding, which is what a perfect extractor would read."""


@cache
def phrases(language: str) -> dict[str, Any]:
    return tomllib.loads((files("kneekit.synth") / "phrases" / f"{language}.toml").read_text(encoding="utf-8"))


def draw_language(rng: np.random.Generator) -> str:
    shares = np.array([phrases(language)["share"] for language in LANGUAGES])
    return LANGUAGES[rng.choice(len(LANGUAGES), p=shares / shares.sum())]


def draw_states(severities: Mapping[str, float], noise: ReportNoise, rng: np.random.Generator) -> dict[str, State]:
    """What the radiologist decides to say."""
    states = {}
    for finding, (omitted, overcalled, stated) in zip(FINDINGS, rng.random((len(FINDINGS), 3)), strict=True):
        severity = severities[finding]
        if severity <= POSITIVE_ABOVE and overcalled < noise.overcall_rate:
            states[finding] = State.PRESENT
        elif severity == 0:
            states[finding] = State.ABSENT if stated < NORMAL_STATED else State.SILENT
        elif omitted < noise.omit_rate:
            states[finding] = State.SILENT
        else:
            states[finding] = State.PRESENT if severity > POSITIVE_ABOVE else State.MINOR
    return states


def _pick(choices: Sequence[str], rng: np.random.Generator) -> str:
    return choices[int(rng.integers(len(choices)))]


def _sentence(words: Mapping[str, Any], finding: str, state: State, style: str, rng: np.random.Generator) -> str:
    name, place = _TABLES[finding]
    table = words[name]

    def fill(template: str) -> str:
        text = template.format(which=table.get("which", [""])[place])
        return text[0].upper() + text[1:]

    sentence = fill(_pick(table[state.value], rng))
    if style == "headed":
        return f"{fill(table['heading'])}: {sentence}"
    return f"{fill(table['heading'])} :\n{sentence}" if style == "value-below" else sentence


def write_report(states: Mapping[str, State], side: Side, language: str, rng: np.random.Generator) -> Report:
    """Put the states into words, in one of the language's usual styles."""
    words = phrases(language)
    style = _pick(words["styles"], rng)
    if style == "positives":
        states = {finding: State.SILENT if state is State.ABSENT else state for finding, state in states.items()}
    between_sentences, after_heading, between_sections = _JOINTS[style]

    def section(heading: str | None, sentences: list[str]) -> str:
        return (heading + after_heading if heading else "") + between_sentences.join(sentences)

    opening = [words["title"].format(knee=words["knee"][side.value])]
    if "referrals" in words:
        opening.insert(0 if words.get("referral_first") else 1, _pick(words["referrals"], rng))
    body = [_sentence(words, name, state, style, rng) for name, state in states.items() if state is not State.SILENT]
    if style != "positives" or not body:
        body.append(_pick(words["fillers"], rng))
    sections = [*opening, section(words.get("findings"), body)]
    positives = [finding for finding, state in states.items() if state is State.PRESENT]
    if positives and "impression" in words and style != "positives" and rng.random() < IMPRESSION_WRITTEN:
        repeated = [_sentence(words, finding, State.PRESENT, "line", rng) for finding in positives]
        sections.append(section(words["impression"], repeated))
    if style == "wrapped":
        sections = [textwrap.fill(text, WRAP_COLUMNS, break_on_hyphens=False) for text in sections]
    return Report(between_sections.join(sections), language, dict(states))


def normal_template(side: Side, site_rng: np.random.Generator) -> Report:
    """The report of a healthy knee. A generator in the same state gives the same text, as a site's template does."""
    return write_report(dict.fromkeys(FINDINGS, State.ABSENT), side, draw_language(site_rng), site_rng)
