"""One report, with the evidence and the rule behind each finding."""

import os
from typing import Unpack

import pandas as pd

from kneekit.files.atomic import PathLike
from kneekit.reports.explanation import Explanation, explain_cut_report, explain_report
from kneekit.reports.lexicons.lexicon import LexiconPaths, load_lexicon
from kneekit.reports.scores import load_scores
from kneekit.reports.sources import chosen_study, read_report_table
from kneekit.tables.labels import name_of
from kneekit.tables.parsing import DATAFRAME, TableLike
from kneekit.tables.reader import ReportOptions, TableReader
from kneekit.vocabulary import Side


def explain(
    text: TableLike,
    side: Side = Side.UNKNOWN,
    *,
    study: str | None = None,
    lexicons: LexiconPaths = (),
    scores: PathLike | None = None,
    **options: Unpack[ReportOptions],
) -> Explanation:
    """Show why one report gets its labels: read it as ``labels`` would, and keep what led to each answer.

    Args:
        text: The report's text, or a table of reports. A table is a DataFrame or a ``Path``; with ``study``, a plain
            string is taken for a file's name too.
        side: The knee that was scanned: ``"L"``, ``"R"`` or ``"unknown"``.
        study: Which row of the table to read, if it has several.
        lexicons: TOML files of further words for the built-in report reader.
        scores: A TOML file of the rules that turn what a report says into a score, in place of the built-in rules.
        **options: ``id_column``, ``report_column`` and ``encoding`` say how to read the tables, as the command's
            options of those names do.

    Returns:
        The ``text``, its ``reading`` with the mentions and rules, and the ``terms`` that the lexicon matched.

    Example:
        >>> kneekit.explain("Medial meniscus torn, lateral intact.").reading["Medial Meniscus"].rule
        'tear'
    """
    reader = TableReader.for_tables(**options)
    lexicon, score_table = load_lexicon(lexicons), load_scores(scores)
    if study is None and not isinstance(text, os.PathLike | pd.DataFrame):
        return explain_report(text, side, lexicon, score_table)
    reports, cuts, _ = read_report_table(reader, text)
    study = chosen_study(reports, study, name_of(text, DATAFRAME), reader.id_column)
    if study in cuts:
        return explain_cut_report(study, cuts[study], side, lexicon, score_table)
    return explain_report(reports[study], side, lexicon, score_table)
