"""``kneekit lab explore``: the three experiments on one page that needs no network."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, write_page
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from lab.explorer.page import explorer_html
from lab.explorer.toy import DEFAULT_SEED

LAMBDAS = (0.0, 0.2, 0.55, 1.0)


@dataclass(frozen=True)
class ExplorerPage:
    path: Path
    runs: int
    notices: list[Notice]


def explore(
    out: PathLike,
    *,
    lams: Sequence[float] = LAMBDAS,
    steps: int = 8000,
    seed: int = DEFAULT_SEED,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> ExplorerPage:
    """Write the pixel, toy and HSIC experiments as one interactive page.

    Args:
        out: The file to write. Its name ends in ``.html``.
        lams: The weights of the trace penalty to offer. Every preset is trained from every start at each.
        steps: The number of training steps in each run.
        seed: The seed of the annotators' random errors.
        workers: The number of processes; by default, one a core.
        progress: Called with the task, the number of runs done, and their total.

    Returns:
        The page's ``path``, the number of its ``runs``, and the ``notices``.

    Example:
        >>> lab.explore("explorer.html", lams=[0, 0.55]).runs
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{out}: is no name for a page. Give a file name that ends in .html.")
    check_output(out, [])
    page, runs = explorer_html(lams, steps, seed, workers, progress)
    return ExplorerPage(Path(out), runs, write_page(out, page.encode()))
