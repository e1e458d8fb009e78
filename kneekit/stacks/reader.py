"""What a file format must provide, so that its studies can be scanned, cached and scored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeAlias, TypeVar

from kneekit.errors import DataError, some_ids
from kneekit.notices import Notice
from kneekit.stacks.stack import Stack

READING_RULES = 1
"""Raised whenever a misread is mended, so that ``cache`` builds again what older rules read. Sound files must still
give the same pixels: packages do not record this number."""

FileListing: TypeAlias = tuple[list[str], list[Notice]]
"""A study's files as absolute paths, and a notice for each place that could not be listed."""


class StudyReader(Protocol):
    """Reads one study. It is sent to worker processes, so it holds paths and table cells, and no open file."""

    @property
    def uid(self) -> str: ...

    def list_files(self) -> FileListing:
        """Raises ``StudyError`` if the study is not where it should be."""

    def read_stacks(self, listing: FileListing) -> tuple[list[Stack], list[Notice]]:
        """The stacks, and notices about the files. A bad file is left out; no image at all is a ``StudyError``."""

    def table_rows(self) -> Sequence[tuple[object, ...]]:
        """What a table says of the study, as plain values. A cached study is built again when these change."""

    def instructions(self) -> Sequence[str]:
        """How the user asked for the study to be read, in words that are stored and so hold no name or path.

        A cached study that was read under other instructions is replaced even if it then fills fewer slots.
        """

    def is_present(self) -> bool:
        """False if the study has been taken away, as opposed to being damaged."""

    def first_image(self) -> str | None:
        """The path of the first file that holds an image, if any does."""


Reader = TypeVar("Reader", bound=StudyReader, covariant=True)


@dataclass(frozen=True)
class Corpus(Generic[Reader]):
    """The studies in a command's DATA."""

    studies: Sequence[Reader]
    is_competition: bool
    notices: list[Notice]
    """About what belongs to no study. A folder of nothing but damaged files counts as a failed study."""

    def only(self, uids: Collection[str]) -> "Corpus[Reader]":
        """The named studies alone. Naming one that is not there is an error."""
        if missing := set(uids) - {study.uid for study in self.studies}:
            raise DataError(
                f"The data lacks {len(missing)} of the listed studies: {some_ids(sorted(missing))}. Check the list."
            )
        wanted = set(uids)
        return replace(self, studies=[study for study in self.studies if study.uid in wanted], notices=[])
