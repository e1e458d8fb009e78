"""How long-running functions tell their caller where they are. The library itself never prints."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""


def no_progress(task: str, done: int, total: int) -> None:
    """The default: tell nobody."""
