"""Arguments that may be one value or several."""

import os
from collections.abc import Iterable
from typing import TypeVar, cast

Text = TypeVar("Text", bound=str | os.PathLike[str])


def as_list(given: Text | Iterable[Text]) -> list[Text]:
    """One name or path is a list of one, and not of its characters."""
    return [cast(Text, given)] if isinstance(given, str | os.PathLike) else list(given)
