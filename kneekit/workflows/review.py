"""``kneekit review``: the labels that a person should look at first, as a table or as a page to answer them on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from kneekit.cache.store import Cache, open_cache
from kneekit.errors import OutputError, TableError
from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.files.outputs import check_output, widest_mode, write_page
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.progress import Progress, no_progress
from kneekit.reports.lexicons.lexicon import LexiconPaths, load_lexicon
from kneekit.reports.llm.definitions import load_definitions
from kneekit.reports.sources import read_report_table
from kneekit.reviewing.answers import FINDING
from kneekit.reviewing.blind import blinded, listed_cells
from kneekit.reviewing.evidence import MarkedReport, marked_reports, reports_of, with_quotes
from kneekit.reviewing.page import review_page
from kneekit.reviewing.queue import ReviewQueue, doubtful_cells
from kneekit.reviewing.slices import page_pictures
from kneekit.tables.labels import LabelsLike, LabelTable, as_tables, name_of
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.outputs import OWNER_ONLY, write_table_output
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions, TableReader
from kneekit.tables.sidecar import Sidecar

PAGE_CELLS = 500
PAGE_MB, MOST_PAGE_MB = 300, 1000
PAGE_SUFFIXES = (".html", ".htm")


def review(
    labels: LabelsLike,
    against: LabelsLike | Sequence[LabelsLike] = (),
    out: PathLike | None = None,
    *,
    studies: TableLike | None = None,
    cache: PathLike | Sequence[PathLike] | Cache | None = None,
    blind: bool = False,
    limit: int | None = None,
    max_mb: float = PAGE_MB,
    lexicons: LexiconPaths = (),
    definitions: PathLike | None = None,
    progress: Progress = no_progress,
    **options: Unpack[TableOptions],
) -> ReviewQueue:
    """List the labels that are most likely wrong, as a table or a page in which a person can answer them.

    Predictions for a model's own training studies are left out, and so are labels that a person has already answered.

    Args:
        labels: The label table, as a file or a DataFrame. To have studies annotated from scratch, with ``blind`` and no
            ``against``, it can be a worklist from ``lab.plan`` or any table of studies.
        against: The second opinions: files, DataFrames or packages. A package stands for its out-of-fold predictions:
            those that each of its models made for the studies that it was not trained on.
        out: A page if its name ends in ``.html``, and otherwise a CSV table. With None, nothing is written.
        studies: A table with the reports, to show and to quote.
        cache: The studies' cache, for the page's slices.
        blind: Hide the scores and the marks in the reports, and shuffle the studies, so that nothing sways the person.
        limit: How many labels to list. The default is 500 doubtful ones for a page or with ``blind``, and otherwise
            all.
        max_mb: About how large the page's pictures may be in all, in megabytes.
        lexicons: TOML files of further terms, for marking the reports.
        definitions: A TOML file that defines your own findings, so that the page can say what a yes means.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: ``findings``, ``id_column``, ``report_column`` and ``encoding`` say how to read the tables, and
            ``blank``, ``grades`` and ``empty_rows`` what the blanks and grades in ``labels`` mean.

    Returns:
        The queue. Its ``cells`` is a DataFrame with the table's rows, and its ``notices`` count what was left out.

    Example:
        >>> kneekit.review("labels.csv", ["llm.csv", "folds"]).cells.head(100)
        >>> kneekit.review("labels.csv", "folds", "review.html", studies="train.csv", cache="cache")
    """
    given: list[LabelsLike] = as_tables(against)
    is_page = out is not None and Path(out).suffix.lower() in PAGE_SUFFIXES
    _check_options(bool(given) or blind, limit, max_mb, cache is None or is_page)
    opened = None if cache is None else open_cache(cache)
    others = [table_or_out_of_fold(table) for table in given]
    sources = [labels, *others, studies]
    if out is not None:
        check_output(out, [*sources, *given, *(opened.folders if opened else ())])
    defined = load_definitions(definitions)
    reader = TableReader.for_tables([labels, *others], list(defined.findings), **options)
    if given:
        queue = _ranked(reader, labels, dict(zip(_short_names(given), others, strict=True)))
        queue = queue.first(limit or (PAGE_CELLS if is_page or blind else None))
        queue = blinded(queue) if blind else queue
    else:
        table, key = reader.table(labels.scores if isinstance(labels, LabelTable) else labels)
        queue = listed_cells(table, key, reader.findings).first(limit)

    queued = name_of(labels, "the labels"), queue.uids
    refuse_lost_zeros(queued, ("the cache", opened or ()))
    reports = None
    if studies is not None:
        every_report, _, about_the_table = read_report_table(reader, studies)
        refuse_lost_zeros(queued, (name_of(studies, "the reports"), every_report))
        texts, notices = reports_of(queue.uids, every_report, name_of(studies, "The reports"))
        queue = queue.noting(*about_the_table, *notices)
        if blind:
            reports = {uid: MarkedReport(text) for uid, text in texts.items()}
        else:
            sides = {uid: opened.facts(uid).side for uid in texts if opened and uid in opened}
            reports = marked_reports(texts, sides, load_lexicon(lexicons))
            queue = with_quotes(queue, reports)
    if out is None:
        return queue
    if not is_page:
        return _write_queue(out, queue, sources, private=studies is not None)
    pictures, notices = (None, []) if opened is None else page_pictures(opened, queue.uids, max_mb * 1e6, progress)
    mode = widest_mode(sources) & (ORDINARY_MODE if studies is None and opened is None else OWNER_ONLY)
    page = review_page(queue, Path(out).stem, defined, reports, pictures)
    return queue.noting(*notices, *write_page(out, page, mode))


def _check_options(has_purpose: bool, limit: int | None, max_mb: float, has_use_for_cache: bool) -> None:
    if not has_purpose:
        raise TableError(
            "Give --against, with a table or a package to judge the labels by. To annotate studies from scratch, "
            "give --blind."
        )
    if limit is not None and limit < 1:
        raise TableError(f"--limit is {limit}. Give 1 or more.")
    if not 0 < max_mb <= MOST_PAGE_MB:
        raise OutputError(
            f"--max-mb is {max_mb:g}. Give up to {MOST_PAGE_MB}, because a browser cannot open a larger page."
        )
    if not has_use_for_cache:
        raise OutputError("--cache gives slices, which only a page shows. Give an --out that ends in .html.")


def _ranked(reader: TableReader, labels: LabelsLike, others: dict[str, LabelsLike]) -> ReviewQueue:
    name = name_of(labels, "the labels")
    for other in others.values():
        if other is labels or Path(name_of(other, "")).resolve() == Path(name).resolve():
            raise TableError(f"{name}: cannot be judged against itself. Give another table, or a package.")
    own = reader.coding_applies_to(1).labels(labels)
    tables = {short: reader.coding_only_named().labels(source) for short, source in others.items()}
    reader.check_named_findings([own.scores])
    refuse_lost_zeros((name, own.uids), *((short, table.uids) for short, table in tables.items()))
    return doubtful_cells(own, name, tables)


def _short_names(tables: Sequence[LabelsLike]) -> list[str]:
    """What the queue calls each table: its file's name, with its number if that does not tell them apart."""
    names = [Path(name_of(table, f"table {number}")).absolute().name for number, table in enumerate(tables, 1)]
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _write_queue(out: PathLike, queue: ReviewQueue, sources: Sequence[object], *, private: bool) -> ReviewQueue:
    findings = list(queue.cells[FINDING].unique())
    sidecar = Sidecar(made_by="review", findings=sorted(findings), id_column=queue.id_column, notices=queue.notices)
    rows = queue.cells.itertuples(index=False, name=None)
    notices = write_table_output(out, list(queue.cells.columns), rows, sidecar, sources=sources, private=private)
    return queue.noting(*notices)
