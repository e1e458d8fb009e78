"""``kneekit qc``: one page that shows whether a cache is what it should be."""

from collections.abc import Collection, Sequence

from kneekit.arguments import as_list
from kneekit.cache.store import Cache, open_cache
from kneekit.cache.survey import Doubt, survey
from kneekit.errors import DataError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, write_page
from kneekit.plots.page import render_page
from kneekit.plots.qc import qc_lead, qc_sections
from kneekit.progress import Progress, no_progress

MAX_SHEETS = 100  # each adds up to a megabyte to the page


def qc(
    cache: PathLike | Sequence[PathLike] | Cache,
    out: PathLike,
    *,
    studies: Collection[str] = (),
    sheets: int = 6,
    progress: Progress = no_progress,
) -> list[Doubt]:
    """Write a page for checking a cache by eye before you train.

    The quality-control page names the studies that failed or are in doubt, each with its reason, and then gives an
    overview of the cache.

    Args:
        cache: A cache folder, several that form one cache, or an open ``Cache``.
        out: The HTML file to write.
        studies: The UIDs of the studies whose slices are shown. The default is the most doubtful ones.
        sheets: Without ``studies``, how many of the most doubtful studies to show.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        Every cached study, the most doubtful first. One that is not in doubt has no ``reasons``. The studies that
        failed are in ``Cache.failures``.

    Example:
        >>> doubts = kneekit.qc("cache", "qc.html")
        >>> {doubt.uid: doubt.reasons for doubt in doubts if doubt.reasons}
    """
    studies = as_list(studies)
    if sheets < 0 or max(sheets, len(studies)) > MAX_SHEETS:
        raise DataError(f"A page holds at most {MAX_SHEETS} contact sheets. Ask for fewer.")
    check_output(out, [])
    opened = open_cache(cache)
    if missing := [uid for uid in studies if uid not in opened]:
        raise DataError(f"{opened.folders[0]}: has no study {some_of(missing)}. Give its StudyInstanceUID.")
    found = survey(opened, progress)
    lead = qc_lead(opened, found)
    write_page(out, render_page("Cache quality", lead, qc_sections(opened, found, studies, sheets)).encode())
    return found.doubts
