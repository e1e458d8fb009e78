"""What may be shown or stored of a server's words and of its address."""

import re
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

from kneekit.files.checksums import short_hash

MAX_QUOTED_CHARACTERS = 200  # of a server's own words, in a message
SHORTEST_MASKED = 3  # letters. A shorter word is found in any report
MASK = "[...]"
SHORTEST_SECRET = 12  # characters. A shorter key, such as "local", may be a word of a sound answer

_MODEL_NAME = re.compile(r"[\w.:@/+-]{0,100}", re.ASCII)
_ROUTE = re.compile(r"|v\d\w{0,10}|api|openai|engines|inference|deployments")


def quoted_words(words: str, key: str, report: str = "") -> str:
    """A server's words, fit for a message. Some servers repeat the key that they refuse, or the report."""
    words = words.replace(key, "[key]") if key else words
    words = " ".join(words.split())[:MAX_QUOTED_CHARACTERS].encode(errors="replace").decode()
    if not report:
        return words
    folded = report.casefold()
    words = re.sub(r"\\[nrt]", " ", words)
    words = re.sub(r"\S*\\[ux][0-9a-fA-F]\S*", MASK, words)  # letters beyond ASCII, spelled as codes
    masked = re.sub(rf"\w{{{SHORTEST_MASKED},}}", lambda word: MASK if word[0].casefold() in folded else word[0], words)
    # What lies between the first and the last repeated word is most likely repeated too.
    return masked if MASK not in masked else masked.partition(MASK)[0] + MASK + masked.rpartition(MASK)[2]


def without_key(answer: str, key: str) -> str:
    """A model's answer, whose evidence is stored, without a key that the server has put into it."""
    return answer.replace(key, "[key]") if len(key) >= SHORTEST_SECRET else answer


def without_folders(model: str) -> str:
    """A local server may know a model by its file's path, which can name a user."""
    path = PureWindowsPath(model)  # it takes both kinds of slash
    return path.name if path.root else model


def served_name(model: str) -> str:
    """The name that a server gives its model, or a stand-in if the server wrote something else there."""
    name = without_folders(model)
    return name if _MODEL_NAME.fullmatch(name) else f"model-{short_hash(name)}"


def stored_endpoint(endpoint: str) -> str:
    """Without any part of its path that may be an account or a token, as some gateways have there."""
    address = urlsplit(endpoint)
    path = "/".join(part if _ROUTE.fullmatch(part) else "..." for part in address.path.split("/"))
    return f"{address.scheme}://{address.netloc}{path}"
