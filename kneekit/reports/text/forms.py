"""Reports typed into a form: tick boxes, slots that nobody filled in, and the separators of HL7 fields.

Each step gives folded text of the same length, with spaces in place of what the report does not say.
"""

import re
from collections.abc import Callable
from itertools import pairwise

from kneekit.reports.lexicons.context import context_words
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.tags import DEGREES, LESIONS, NEGATION, PREDICATES, SIDES, SITES
from kneekit.reports.text.bullets import SQUARES, squares_are_bullets
from kneekit.reports.text.normalise import PLACEHOLDER, WORD

LONGEST_ANSWERS = 100  # characters of unticked answers between a question and the ticked one

TICKED, UNTICKED = "☒", "☐"

_SEPARATOR = re.compile(r"[~^](?! ?\d(?![.)] ))")  # but not "~5 mm" or "cm^2"
_ANY_BOX = re.compile(r"[☐□❏❑◻⬜☑☒⊠✅✓✔✗✘○◯●■◼◉⬛]|[\[(](?: {0,3}|_{1,2}| ?[xхχv*✓✔✗✘] ?)[\])]|\[[+-]\]")
_EMPTY_BOX = re.compile(r"[☐□❏❑◻⬜]|\[[ _-]*\]|\([ _]+\)")
_SURE_BOXES = (*"☐□❏❑◻⬜☒☑", "[x]")
_CIRCLE = re.compile(r"^( *)[^\n○◯]*?[○◯]", re.MULTILINE)
_DISC = re.compile(r"^( *)[^\n●◉]*?[●◉]", re.MULTILINE)
_BOX = re.compile(f"[{TICKED}{UNTICKED}]")
_GAP_IN_A_LINE = re.compile(r"\w(?: ?[.;|] ?| ) +(?=\w)|\w[.;|] ?(?=[^\W\d])")
_WILDCARD = "***"
_BULLETS = str.maketrans("●■", "**")
_SQUARE_BULLETS = str.maketrans(dict.fromkeys(SQUARES, "*"))
_TWO_IN_BRACKETS = re.compile(r"\[([^\[\]/|\n]{3,30})/([^\[\]/|\n]{3,30})\]")
_DECIDING = SIDES | PREDICATES | NEGATION | DEGREES
_ANSWERS = dict.fromkeys("yjosdeνд", "(+)") | dict.fromkeys("nhοн", "(-)")  # the initials of yes and no
_SENTENCE = re.compile(r"(?:[^.\n]++|\.(?=[\d.])|(?<=\.)\.)+")
_SLOT_MARKS = ("{", "<", "[", "_", "%", "#", PLACEHOLDER, _WILDCARD, "xx", "...")
_SLOT = re.compile(r"\{[^{}]{1,60}\}|[<\[][^\W\d][^<>\[\]\d]{0,40}[/|][^<>\[\]]{1,80}[>\]]|<<[^<>]{1,60}>>")
_NAMED_SLOT = re.compile(rf"(?:[<\[%#]|\*\*\*)[^\W\d][\w ]{{1,40}}[>\]*%#]|{PLACEHOLDER}")
_GAP = re.compile(r"(?<!_)_{2,12}(?!_)|\bx{3,8}\b|(?:\.{3,12}|\bxx) (?=x |[mc]m\b)|(?<= )\.{4,12}(?= \w\w?\b)")
_STOP_BEFORE_A_NUMBER = re.compile(r"(?<=[^\W\d_]{3})\.(?= ?\d)")
_REMARK = re.compile(r"[(\[-](?:[^()\[\]\n.]{6,80}+[)\]]|(?<=-) [^\n.]{6,30})")
_BRACKETS = re.compile(r"\([^()\n]{3,120}\)")


def settle_forms(text: str, lexicon: Lexicon, original: Callable[[int, int], str]) -> str:
    """``original`` gives the report's own text for a span of the folded ``text``."""
    if "~" in text or "^" in text:
        text = _SEPARATOR.sub("\n", text)
    if any(map(text.__contains__, SQUARES)) and _has_only_squares(text) and squares_are_bullets(text, lexicon):
        text = text.translate(_SQUARE_BULLETS)
    if _is_a_form(text):
        text = _ANY_BOX.sub(_as_one_box, text)
        text = "\n".join(_ticked_items(line, lexicon) for line in text.split("\n"))
    elif "●" in text or "■" in text:
        text = text.translate(_BULLETS)
    if "[" in text:
        text = _TWO_IN_BRACKETS.sub(lambda found: _without_brackets_on_parts(found, lexicon), text)
    if _may_have_a_slot(text):
        text = _SENTENCE.sub(lambda found: _blank(found[0]) if _has_a_slot(found, original) else found[0], text)
    if any(map(context_words("instruction").search, _REMARK.findall(text))):
        text = _SENTENCE.sub(_unless_an_instruction, text)
    return _BRACKETS.sub(_without_cross_reference, text) if "(" in text else text


def _blank(text: str) -> str:
    """The placeholder shows a heading that it has had its value."""
    return PLACEHOLDER.ljust(len(text))


def _unless_an_instruction(sentence: re.Match[str]) -> str:
    """A sentence that still says "delete as appropriate" has not been filled in."""
    return _blank(sentence[0]) if context_words("instruction").search(sentence[0]) else sentence[0]


def _has_only_squares(text: str) -> bool:
    """Any other box, ticked or not, shows a form."""
    return all(box in SQUARES for box in _ANY_BOX.findall(text))


def _without_brackets_on_parts(brackets: re.Match[str], lexicon: Lexicon) -> str:
    """ "[posterior horn/body]" says where a lesion is. "[anterior horn/posterior horn]" is a choice left open."""
    text = brackets[0]
    are_parts = all(map(context_words("part").search, brackets.groups()))
    are_both_ends = context_words("front").search(text) and context_words("back").search(text)
    decides = any(lexicon.meanings(word) & _DECIDING for word in WORD.findall(text))
    return f" {brackets[1]} {brackets[2]} " if are_parts and not are_both_ends and not decides else text


def _is_a_form(text: str) -> bool:
    """Circles and discs are also the bullets of nested lists, in which they are indented differently."""
    if any(map(text.__contains__, _SURE_BOXES)) or (("[" in text or "(" in text) and _EMPTY_BOX.search(text)):
        return True
    has_circles = "○" in text or "◯" in text
    return has_circles and not set(_CIRCLE.findall(text)).isdisjoint(_DISC.findall(text))


def _as_one_box(box: re.Match[str]) -> str:
    is_empty = _EMPTY_BOX.fullmatch(box[0]) or box[0] in ("○", "◯", "()")
    return (UNTICKED if is_empty else TICKED).ljust(len(box[0]))


def _ticked_items(line: str, lexicon: Lexicon) -> str:
    """A line without its boxes, and without the labels of the empty ones."""
    boxes = [box.start() for box in _BOX.finditer(line)]
    if not boxes:
        return line
    labels_follow_boxes = WORD.search(line, boxes[-1]) is not None
    if labels_follow_boxes:
        spans = list(pairwise([*boxes, len(line)]))
        spans = [(start, _end_of_label(line, start, end, lexicon)) for start, end in spans]
    else:
        spans = list(pairwise([0, *(box + 1 for box in boxes)]))
        are_answers = len(spans) > 1 and not _names_something(line[slice(*spans[1])], lexicon)
        spans = [(_start_of_label(line, start, end, are_answers), end) for start, end in spans]
    letters = list(line)
    for (start, end), box in zip(spans, boxes, strict=True):
        label = line[start:end]
        if line[box] == UNTICKED:
            letters[start:end] = " " * len(label)
        elif label.strip(" " + TICKED) in _ANSWERS and len(label) > 2:
            letters[start:end] = _ANSWERS[label.strip(" " + TICKED)].ljust(len(label))
        elif box == start and not _names_something(label, lexicon):  # an answer, as in "Fracture ☒ no"
            question = "".join(letters[max(0, start - LONGEST_ANSWERS) : start]).rstrip()
            letters[box] = ":" if question[-1:].isalpha() else " "
        else:
            letters[box] = "."
        if box == start and line[end : end + 1].isalpha():
            letters[end - 1] = "."
    settled = "".join(letters)
    return settled if TICKED in line else _blank(line)


def _end_of_label(line: str, start: int, end: int, lexicon: Lexicon) -> int:
    """The next question may share the line: "☐ no   Effusion: ☒ yes"."""
    gap = _GAP_IN_A_LINE.search(line, start, end) if end < len(line) else None
    if gap is None:
        return end
    answer, question = line[start : gap.end()], line[gap.end() : end]
    is_a_question = ":" in question or (_names_something(question, lexicon) and not _names_something(answer, lexicon))
    return gap.end() if is_a_question else end


def _start_of_label(line: str, start: int, end: int, are_answers: bool) -> int:
    """A question is no part of its first answer: "Fracture: yes ☐ no ☒"."""
    words = list(WORD.finditer(line, start, end))
    colon = line.rfind(":", start, words[-1].start()) if words else -1
    if colon >= 0:
        return colon + 1
    return words[-1].start() if are_answers and words and not start else start


def _names_something(label: str, lexicon: Lexicon) -> bool:
    return any(lexicon.meanings(word) & (LESIONS | SITES) for word in WORD.findall(label))


def _may_have_a_slot(text: str) -> bool:
    return any(map(text.__contains__, _SLOT_MARKS))


def _has_a_slot(sentence: re.Match[str], original: Callable[[int, int], str]) -> bool:
    """A gap may also stand for a date or a name that was taken out."""
    text, start = sentence[0], sentence.start()
    if not _may_have_a_slot(text):
        return False
    if _SLOT.search(text) or (text.count("*") == len(_WILDCARD) and f" {_WILDCARD}" in text.lstrip()):
        return True
    for slot in _NAMED_SLOT.finditer(text):
        name = original(start + slot.start(), start + slot.end()).lower() if slot[0] == PLACEHOLDER else slot[0]
        if context_words("slot").search(name.replace("_", " ")):
            return True
    return any(not context_words("date_or_name").search(text, 0, gap.start()) for gap in _GAP.finditer(text))


def _without_cross_reference(brackets: re.Match[str]) -> str:
    """What brackets say of an image, of another study or of another time must not break up their sentence."""
    text = brackets[0]
    reference = context_words("cross_reference").search(text)
    if reference is None:
        return _STOP_BEFORE_A_NUMBER.sub(" ", text)
    comma = max(text.rfind(", ", 0, reference.start()), text.rfind("; ", 0, reference.start()))
    if comma > 0:
        return text[:comma].ljust(len(text) - 1) + ")"
    return text if context_words("now").search(text) else " " * len(text)
