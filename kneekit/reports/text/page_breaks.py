"""Joining a sentence that a blank line, a page's footer or the next page's header has broken.

Left apart, "no evidence of" denies nothing, and the findings after the break are read as present.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.tags import LESIONS, NORMALITY, PREDICATES, SITES, Tag
from kneekit.reports.text.broken_sentences import DENYING, VERBS, Break
from kneekit.reports.text.normalise import WORD
from kneekit.reports.text.unwrap import WRAP

FORM_FEED = "\f"
LONGEST_MARGIN = 10  # lines of footer and header between the last words on a page and the first on the next
LONGEST_MARGIN_LINE = 160  # characters
NEARBY_CHARACTERS = 160  # looked at on either side of a break
LEAST_CONTEXT_CHARACTERS = 30  # a stop that is nearer than this may end an abbreviation
CACHED_LINES = 64  # a line is looked at again for each of the few before it

_LINE_END_WITHOUT_A_STOP = re.compile(r"[\n\f\v](?<![.?!;\n\f].)", re.DOTALL)
_NEXT_LINE = re.compile(r"(\s*[\n\f\v])( *+\S[^\n\f\v]*+)")  # the line ends before it, and the line
_NUMBER_OR_RULE = re.compile(r"\W*\d{1,3}(?: ?(?:/|of|de|sur|von|van|od|от|απο) ?\d{1,3})?[^\w.]*|[^\w.]+")
# After a wrap, a line that ends in a stop, or is long and wraps in its turn, is no footer.
_RUNNING_TEXT = re.compile(r"[^\n\f\v]*+(?<=\.)|[^\n\f\v]{40,}+\v")
_BULLET = re.compile(r"^ *[-*] ", re.MULTILINE)
_BULLETS = re.compile(r" *[-*] [^\n.:]*+(?:\n *[-*] [^\n.:]*+)*")
_DIGIT = re.compile(r"\d")
_FIRST_LETTER = re.compile(r" *([^\W\d_])")

_NOT_IN_A_MARGIN = LESIONS - {Tag.SURGERY} | NORMALITY
_CLINICAL = PREDICATES | SITES - {Tag.KNEE} | DENYING | VERBS | {Tag.FINDINGS, Tag.CONCLUSION}


@dataclass(frozen=True)
class _Gap:
    start: int
    end: int

    @property
    def is_a_line_end(self) -> bool:
        return self.end == self.start + 1


def join_page_breaks(text: str, lexicon: Lexicon, original: Callable[[int, int], str]) -> str:
    """Unwrapped text of the same length, with spaces for each break inside a sentence, and without form feeds.

    ``original`` gives a span of it as it was before folding.
    """
    done = 0  # up to here, line ends have been joined
    for line_end in _LINE_END_WITHOUT_A_STOP.finditer(text):
        at, is_wrap = line_end.start(), line_end[0] == WRAP
        if at < done or (is_wrap and _RUNNING_TEXT.match(text, at + 1)):
            continue
        before = text[max(0, at - NEARBY_CHARACTERS) : at]
        gap = None if before.rstrip(" ")[-1:] in ".?!;\n\f" else _gap_at(text, at, lexicon)
        if gap is None or (gap.is_a_line_end and is_wrap):
            continue
        before = _last_sentence(before)
        after = text[gap.end : gap.end + NEARBY_CHARACTERS].replace(FORM_FEED, "\n")
        bullets, has_colon = _BULLETS.match(text, gap.end), before.rstrip().endswith(":")
        if (bullets or has_colon) and Break(before.rstrip(": "), after, lexicon).opens_a_denied_list():
            start, done = at - len(before) + len(before.rstrip(": ")), bullets.end() if bullets else gap.end
            text = text[:start] + " " * (gap.end - start) + _as_one_list(text[gap.end : done]) + text[done:]
        elif not (has_colon and gap.is_a_line_end):
            falls = _falls_to_lower_case(text, gap, original)
            if Break(before.rstrip(" "), after, lexicon, falls).is_inside_a_sentence():
                text, done = text[:at] + " " * (gap.end - at) + text[gap.end :], gap.end
    return text.replace(FORM_FEED, "\n")


def _last_sentence(text: str) -> str:
    """With the line before it, which may be its heading."""
    earlier, _, _ = text.rpartition("\n")
    return text[max(earlier.rstrip().rfind("\n"), text.rfind(". ", 0, -LEAST_CONTEXT_CHARACTERS)) + 1 :]


def _as_one_list(bullets: str) -> str:
    """Of the same length, with a comma for each line end, and without the bullets."""
    return _BULLET.sub(lambda bullet: " " * len(bullet[0]), bullets).replace("\n", ",")


def _gap_at(text: str, start: int, lexicon: Lexicon) -> _Gap | None:
    """The blank lines, footers and headers from this line end on. None if no text follows them."""
    lines: list[re.Match[str]] = []
    while len(lines) <= LONGEST_MARGIN:
        line = _NEXT_LINE.match(text, lines[-1].end() if lines else start)
        if line is None:
            break
        lines.append(line)
        if not _may_be_in_a_margin(line[2].strip(), lexicon):
            break
    if len(lines) < 2:
        return _Gap(start, lines[0].start(2)) if lines else None
    between = [line[2].strip() for line in lines[:-1]]
    is_paged = FORM_FEED in text[start : lines[-1].start(2)] or any(map(_marks_a_page, between))
    is_set_off = any(len(line[1]) > 1 for line in lines)
    count = 0
    while count < len(between) and _is_in_a_margin(between[count], is_paged, is_set_off=is_set_off):
        count += 1
    return _Gap(start, lines[count].start(2))


@lru_cache(CACHED_LINES)
def _may_be_in_a_margin(line: str, lexicon: Lexicon) -> bool:
    """It says nothing of the knee. A hospital's name may hold "bone", and a patient's number "No"."""
    if len(line) > LONGEST_MARGIN_LINE:
        return False
    meanings: set[Tag] = set()
    for word in WORD.findall(line):
        own = lexicon.meanings(word)
        if own.isdisjoint(_NOT_IN_A_MARGIN):
            meanings |= own
        elif not context_words("page").fullmatch(word):  # "continued" is also said of a ligament
            return not line.endswith(".") and context_words("department").search(line) is not None
    if meanings.isdisjoint(_CLINICAL):
        return True
    is_a_statement = line.endswith(".") and not meanings.isdisjoint(PREDICATES | SITES)
    return _marks_a_page(line) or (context_words("margin").search(line) is not None and not is_a_statement)


@lru_cache(CACHED_LINES)
def _marks_a_page(line: str) -> bool:
    return _NUMBER_OR_RULE.fullmatch(line) is not None or context_words("page").search(line) is not None


def _is_in_a_margin(line: str, is_paged: bool, *, is_set_off: bool) -> bool:
    """A line that only has words unknown to us may be what is denied, as in "no evidence of / malignancy."."""
    if _marks_a_page(line):
        return True
    if context_words("margin").search(line):
        return is_paged or is_set_off
    return not line.endswith(".") and (is_paged or (is_set_off and _DIGIT.search(line) is not None))


def _falls_to_lower_case(text: str, gap: _Gap, original: Callable[[int, int], str]) -> bool:
    """Only at a blank line or a page's end: after a mere line end, a list's items may be in lower case too."""
    following = _FIRST_LETTER.match(text, gap.end)
    if gap.is_a_line_end or following is None or not original(*following.span(1)).islower():
        return False
    nearby = max(0, gap.start - NEARBY_CHARACTERS)
    opens = max(text.rfind(mark, nearby, gap.start) + 1 for mark in ".:\n\f") or nearby
    return not original(opens, gap.start).islower()
