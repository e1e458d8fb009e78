"""Where the reader is silent, and which words it lacks."""

from pathlib import Path
from typing import Unpack

from kneekit.arguments import as_list
from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import FINDINGS
from kneekit.progress import Progress, no_progress
from kneekit.reports.coverage import Coverage, measure_coverage
from kneekit.reports.lexicons.lexicon import LexiconPaths, load_lexicon
from kneekit.reports.sources import read_report_table
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import ReportOptions, TableReader
from kneekit.tables.sidecar import Sidecar


def coverage(
    studies: TableLike,
    *,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    top: int = 15,
    lexicons: LexiconPaths = (),
    progress: Progress = no_progress,
    **options: Unpack[ReportOptions],
) -> Coverage:
    """Show what the built-in report reader may miss in your reports.

    For each language and finding, it measures the share of reports that are silent, which means that the reader found
    nothing in them about that finding. It also lists common words that the reader does not know.

    Args:
        studies: A file or a DataFrame of reports.
        out: The CSV file to write the shares to, if any.
        plot: The PNG file to draw them in as a heat map, if any.
        top: How many unknown words to list for each language.
        lexicons: TOML files of further words for the built-in report reader.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: ``id_column``, ``report_column`` and ``encoding`` say how to read the tables, as the command's
            options of those names do.

    Returns:
        The shares in ``.silence``, the unknown words in ``.unmatched``, and the ``.notices``.

    Example:
        >>> kneekit.coverage("train.csv").silence.loc["all", "Synovitis"]
    """
    if plot is not None and Path(plot).suffix.lower() != ".png":
        raise OutputError(f"{plot}: the heat map is a PNG. Give a name that ends in .png.")
    for path, other in ((out, plot), (plot, out)):
        if path is not None:
            check_output(path, [studies, other, *as_list(lexicons)])
    lexicon = load_lexicon(lexicons)
    reports, cuts, notices = read_report_table(TableReader.for_tables(**options), studies)
    result = measure_coverage(reports, cuts, lexicon, top, progress)
    result.notices.extend(notices)
    silence = result.silence
    if out is not None:
        rows = ([language, result.reports[language], *rates] for language, *rates in silence.itertuples(name=None))
        header = ["language", "reports", *FINDINGS]
        result.notices.extend(write_table_output(out, header, rows, Sidecar(made_by="coverage")))
    if plot is not None:
        from kneekit.plots.coverage import silence_heat_map
        from kneekit.plots.figures import save_figure

        result.notices.extend(save_figure(silence_heat_map(silence, result.reports), plot))
    return result
