"""Where the reader is silent, and which words it lacks. It needs no annotations, so it can use every report."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kneekit.arguments import as_list
from kneekit.errors import OutputError
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import FINDINGS, REPORT, STUDY_UID, State
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports import load_lexicon, read_reports
from kneekit.reports.gaps import language_of, unmatched_near_anatomy
from kneekit.reports.lexicons.lexicon import SHARED, LexiconPaths
from kneekit.reports.reader import analyse
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import Sidecar
from kneekit.workflows.labels import read_report_table

__all__ = ["Coverage", "coverage"]

ALL = "all"
NO_TEXT = "none"
"""The row for reports that are empty or over the length limit."""
GARBLED = "garbled"
"""The row for reports whose silence is the export's fault, and not the lexicon's."""


@dataclass(frozen=True)
class Coverage:
    silence: pd.DataFrame
    """The share of reports that are silent, with a row a language, the commonest first, then ``all``."""
    reports: dict[str, int]
    """The number of reports in each row."""
    unmatched: dict[str, list[tuple[str, int]]]
    """By language, the commonest unmatched words near knee anatomy, each with the number of reports that have it."""
    notices: list[Notice]

    def as_json(self) -> dict[str, object]:
        return {
            "reports": self.reports,
            "silence": self.silence.to_dict(orient="index"),
            "unmatched": {language: dict(words) for language, words in self.unmatched.items()},
        }


def coverage(
    studies: PathLike,
    *,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    top: int = 15,
    lexicons: LexiconPaths = (),
    encoding: str | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
    progress: Progress = no_progress,
) -> Coverage:
    """Measure silence by language and finding. ``out`` gets the rates as CSV, and ``plot`` a heat map as PNG."""
    if plot is not None and Path(plot).suffix.lower() != ".png":
        raise OutputError(f"{plot}: the heat map is a PNG. Give a name that ends in .png.")
    for path, other in ((out, plot), (plot, out)):
        if path is not None:
            check_output(path, [studies, other, *as_list(lexicons)])
    lexicon = load_lexicon(lexicons)
    reports = read_report_table(studies, encoding, id_column, report_column)
    readings = read_reports(reports, lexicon=lexicon, progress=progress)
    languages = []
    words: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for done, (study, text) in enumerate(reports.items(), 1):
        codes = {notice.code for notice in readings[study].notices}
        if codes & {Code.EMPTY_REPORT, Code.REPORT_TOO_LONG}:
            languages.append(NO_TEXT)
        elif Code.GARBLED_REPORT in codes:
            languages.append(GARBLED)
        elif Code.UNKNOWN_LANGUAGE in codes:
            languages.append(f"{language_of(text)} (unread)")
        else:
            languages.append(language_of(text, lexicon.languages - {SHARED}))
            spans = unmatched_near_anatomy(analyse(text, lexicon))
            words[languages[-1]].update(sorted({text[start:end].lower() for start, end in spans}))
        progress("Finding unmatched words", done, len(reports))

    silent = pd.DataFrame(
        [[reading[finding].state is State.SILENT for finding in FINDINGS] for reading in readings.values()],
        columns=list(FINDINGS),
    )
    counts = dict(Counter(languages).most_common())
    silence = silent.groupby(pd.Series(languages)).mean().loc[list(counts)]
    silence.loc[ALL] = silent.mean()
    result = Coverage(
        silence,
        counts | {ALL: len(reports)},
        {language: words[language].most_common(top) for language in counts if words[language]},
        [notice for reading in readings.values() for notice in reading.notices],
    )
    if out is not None:
        rows = ([language, result.reports[language], *rates] for language, *rates in silence.itertuples(name=None))
        header = ["language", "reports", *FINDINGS]
        result.notices.extend(write_table_output(out, header, rows, Sidecar(made_by="coverage")))
    if plot is not None:
        from kneekit.plots.coverage import silence_heat_map
        from kneekit.plots.figures import save_figure

        result.notices.extend(save_figure(silence_heat_map(silence, result.reports), plot))
    return result
