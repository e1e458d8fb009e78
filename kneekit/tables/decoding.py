"""Bytes to text. A byte-order mark decides the encoding, or else the user does, or else it is UTF-8."""

import codecs

import webencodings

from kneekit.errors import TableError

UNDECODED = "\udcff"
"""Stands for bytes that did not decode. Unlike U+FFFD, this lone surrogate cannot be part of valid text."""
NAME_THE_ENCODING = "Save the file as UTF-8, or name its code page, as in --encoding cp1253."

_MARK_UNDECODED = "kneekit.mark-undecoded"


def _mark_undecoded(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return UNDECODED, error.end


codecs.register_error(_MARK_UNDECODED, _mark_undecoded)


def decode_text(content: bytes, encoding: str | None = None) -> str:
    """The text of ``content``, with ``UNDECODED`` wherever it is not valid. ``encoding`` is a Python codec's name."""
    name = encoding or "utf-8"
    try:
        "".encode(name)  # refuses the codecs that are not for text, such as base64
        text: str = webencodings.decode(content, webencodings.Encoding(name, codecs.lookup(name)), _MARK_UNDECODED)[0]
    except (LookupError, ValueError) as error:
        raise TableError(f"--encoding {name}: is not an encoding of text. Try utf-8, cp1252 or cp1253.") from error
    return text
