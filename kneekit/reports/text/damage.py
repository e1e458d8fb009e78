"""Finding the words that a wrong encoding has destroyed. A lost bullet, quotation mark or degree sign destroys none."""

import re
from functools import lru_cache

from ftfy.badness import is_bad

from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.text.normalise import TERMINAL_ESCAPE, as_utf8, fold, mend_misread

SHORTEST_WORD = 3  # letters. A shorter piece of a broken word is often a word of some language
BLOB_CHARACTERS = 60

_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
# What stands where a character was lost: the replacement character, also mis-decoded; what is left of a mis-decoded
# quotation mark or dash; a control character other than a line end or a tab; a byte that was never decoded.
_LOST = re.compile("ï¿½|â€[?\ufffd]?|[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")
_TERMINAL_ESCAPE = re.compile(TERMINAL_ESCAPE)
# Damage mixes alphabets, or brings in signs. So a text in one language's letters needs no closer look.
_ALPHABETS = ("àâçéèêëîïôùûüœÀÉÈÊÇŒ", "áéíóúüñÁÉÍÓÚÑ", "äöüßÄÖÜ", "çğıöşüâîÇĞİÖŞÜ", "čćđšžČĆĐŠŽ", "Ά-ώ", "А-я")
_IN_ONE_ALPHABET = re.compile("|".join(rf"(?:[\t-\r ->@-~’“”„«»–°×{letters}]++|\?(?!\S))*+" for letters in _ALPHABETS))
_WORD = re.compile(r"[^\t-\r ]+")
_LETTERS = r"[^\W\d_]"
_BROKEN_BY_REPLACEMENT = re.compile(rf"(?:{_LETTERS}|\ufffd)+")
# A question mark at either end of a word is a query, and before a capital it ends a sentence.
_BROKEN_BY_QUESTION_MARK = re.compile(rf"(?<!{_LETTERS}){_LETTERS}++(?:\?+(?![A-Z][a-z]){_LETTERS}++)+")
_POSSESSIVE = re.compile(r"[?\ufffd]+s$", re.IGNORECASE)
_BULLET = re.compile(r"^\ufffd+(?=[A-Z][a-z])")
_SIGN_AFTER_A_NUMBER = re.compile(r"(?<=\d)\ufffd+")
# All that is left of Greek or Cyrillic: two words or more in a row with no letter. One alone may be a bullet or a rule.
_WHOLLY_LOST = re.compile(r"(?<![?\ufffd])[?\ufffd]{2,}+(?=[,.:]? [?\ufffd]{2})")
_OTHER_ALPHABET_AS_WESTERN = re.compile(r"[\xc0-\xff]{4}")  # Greek or Cyrillic: "ÑÞîç"
_BLOB = re.compile(rf"[A-Za-z0-9+/]{{{BLOB_CHARACTERS}}}")  # a piece of Base64, if it has digits and both cases
_MISTAKEN_CODE_PAGES = ("sloppy-windows-1250", "sloppy-windows-1251", "sloppy-windows-1253", "macroman", "cp437")
# Turkish and Croatian read as Western differ from it in a few letters, which other languages do use. Each line has
# the words with those letters, and the letters that tell which language the text is in.
_TURKISH_AS_WESTERN, _CZECH_OR_ICELANDIC = re.compile(r"[ýþÝÞ]\w*"), re.compile("[áíÁÍěřĚŘ]")
_CROATIAN_AS_WESTERN, _CROATIAN = re.compile(r"[èæÈÆ]\w*"), re.compile("[šžŠŽ]")
# Western text cannot hold these. So with one of them, or with more of "é", an "è" is French beside a Croatian name.
_NOT_WESTERN = re.compile("[čćđČĆĐ]")


def garbled_words(text: str, lexicon: Lexicon) -> int:
    """How many of a report's words have lost letters, are mis-decoded beyond repair, or are binary data."""
    may_have_a_blob = max(map(len, text.split()), default=0) >= BLOB_CHARACTERS
    if not may_have_a_blob and _IN_ONE_ALPHABET.fullmatch(text):
        return 0
    text = _LOST.sub(_REPLACEMENT, mend_misread(_TERMINAL_ESCAPE.sub("", text).rstrip("\0")))
    count = sum([_is_garbled(word, lexicon) for word in _WORD.findall(text) if "?" in word or not word.isascii()])
    if "?" in text or _REPLACEMENT in text:
        count += len(_WHOLLY_LOST.findall(text))
    blobs = _BLOB.findall(text) if may_have_a_blob else []
    count += sum(not (blob.isalpha() or blob.islower() or blob.isupper()) for blob in blobs)
    if not _CZECH_OR_ICELANDIC.search(text):
        count = max(count, len(_TURKISH_AS_WESTERN.findall(text)))
    if len(_CROATIAN.findall(text)) >= max(text.count("é"), 1) and not _NOT_WESTERN.search(text):
        count = max(count, len(_CROATIAN_AS_WESTERN.findall(text)))
    return count


@lru_cache(maxsize=2**16)
def _is_garbled(word: str, lexicon: Lexicon) -> bool:
    if _OTHER_ALPHABET_AS_WESTERN.search(word):
        return True
    word = _SIGN_AFTER_A_NUMBER.sub(" ", word)
    broken = [part for part in _BROKEN_BY_REPLACEMENT.findall(word) if _REPLACEMENT in part]
    if any(_lost_a_letter(part, lexicon) for part in broken + _BROKEN_BY_QUESTION_MARK.findall(word)):
        return True
    return any(_is_misdecoded(part) for part in word.split(_REPLACEMENT) if not part.isascii())


def _is_misdecoded(word: str) -> bool:
    return is_bad(word) or any(as_utf8(word, code_page) for code_page in _MISTAKEN_CODE_PAGES)


def _lost_a_letter(word: str, lexicon: Lexicon) -> bool:
    """It was only a space or a sign if whole words stand on either side of the gap."""
    pieces = re.split(r"[?\ufffd]+", _BULLET.sub("", _POSSESSIVE.sub("", word)))
    if len(pieces) == 1:
        return False
    return not all(len(piece) >= SHORTEST_WORD and lexicon.word(fold(piece).text).patterns for piece in pieces if piece)
