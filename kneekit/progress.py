"""How long-running functions tell their caller where they are. The library itself never prints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""


def no_progress(task: str, done: int, total: int) -> None:
    """The default: tell nobody."""


class DetailedProgress(ABC):
    """A ``Progress`` that can show more than counts, as the command line's does. A plain function gets only those."""

    @abstractmethod
    def __call__(self, task: str, done: int, total: int) -> None: ...

    @abstractmethod
    def show_figures(self, task: str, figures: Mapping[str, float | None]) -> None:
        """Show these beside a task from now on, in place of any of the same name. None hides one."""

    @abstractmethod
    def start_part(self, task: str, whole: str, done: int, total: int) -> None:
        """The task is one of ``total`` of about the same length, of which ``done`` are finished."""


def show_figures(progress: Progress, task: str, figures: Mapping[str, float | None]) -> None:
    if isinstance(progress, DetailedProgress):
        progress.show_figures(task, figures)


def start_part(progress: Progress, task: str, whole: str, done: int, total: int) -> None:
    if isinstance(progress, DetailedProgress) and total > 1:
        progress.start_part(task, whole, done, total)
