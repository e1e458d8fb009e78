"""One study's headers, read into stacks and knees."""

from dataclasses import dataclass

from kneekit.notices import Notice
from kneekit.stacks.body_part import body_part_notices
from kneekit.stacks.reader import FileListing, StudyReader
from kneekit.stacks.side import Knee, knees_of
from kneekit.stacks.stack import Stack


@dataclass(frozen=True)
class Study:
    uid: str
    stacks: tuple[Stack, ...]
    knees: tuple[Knee, ...]
    notices: tuple[Notice, ...]
    """About its files and the study as a whole. Stacks and knees carry their own."""

    @property
    def images(self) -> int:
        return sum(len(stack.frames) for stack in self.stacks)


def read_study(reader: StudyReader, listing: FileListing | None = None) -> Study:
    """Read every header of a study, and no pixel. Pass its ``listing`` if the files have been listed already."""
    stacks, notices = reader.read_stacks(listing or reader.list_files())
    notices += body_part_notices(stacks, reader.uid)
    return Study(reader.uid, tuple(stacks), knees_of(stacks, reader.uid), tuple(notices))
