"""A cache for the answers that are wanted for every word of every report."""

from collections.abc import Callable
from typing import TypeVar

Answer = TypeVar("Answer")


class Memo(dict[str, Answer]):
    """Fills itself, and starts afresh when it is full. ``lru_cache`` is slower, since each hit reorders its entries."""

    def __init__(self, work_out: Callable[[str], Answer], limit: int) -> None:
        self._work_out, self._limit = work_out, limit

    def __missing__(self, word: str) -> Answer:
        if len(self) >= self._limit:
            self.clear()
        return self.setdefault(word, self._work_out(word))
