"""Reading the frames that a volume keeps."""

from kneekit.files.overlap import overlap_waits
from kneekit.imaging.oriented import OrientedStack
from kneekit.imaging.slices import choose_slabs
from kneekit.notices import Notice
from kneekit.recipe import ImageSettings
from kneekit.stacks.errors import FileError, bad_file
from kneekit.stacks.records import Pixels


def read_kept(
    oriented: OrientedStack, settings: ImageSettings, rows: slice, columns: slice
) -> tuple[list[list[int]], dict[int, Pixels], list[Notice]]:
    """The kept slabs as frame indices, and those frames' crops. The choice is made again whenever a frame fails."""
    stack, order, positions = oriented.stack, oriented.order, oriented.positions_mm

    def attempt(index: int) -> Pixels | Notice:
        try:
            return stack.frames[index].handle.read(rows)[:, columns]
        except FileError as error:
            return bad_file(stack.frames[index].path, error)

    crops: dict[int, Pixels] = {}
    failures: dict[int, Notice] = {}
    while order and (not failures or len(order) >= settings.min_slices):
        distances = [abs(positions[index] - positions[order[0]]) for index in order]
        slabs = [[order[place] for place in slab] for slab in choose_slabs(distances, settings)]
        unread = sorted({index for slab in slabs for index in slab} - crops.keys())
        for index, result in zip(unread, overlap_waits(attempt, unread), strict=True):
            if isinstance(result, Notice):
                failures[index] = result
            else:
                crops[index] = result
        if failures.keys().isdisjoint(order):
            return slabs, crops, list(dict.fromkeys(failures.values()))
        order = [index for index in order if index not in failures]
    return [], {}, list(dict.fromkeys(failures.values()))
