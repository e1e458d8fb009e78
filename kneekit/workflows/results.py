"""``kneekit results``: predictions as a workbook or a page that a colleague can open."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from kneekit.errors import DataError, OutputError, RecipeError, TableError, some_ids
from kneekit.files.atomic import PathLike, write_together
from kneekit.files.outputs import check_output, make_room, sidecar_path, widest_mode, write_page
from kneekit.findings import STUDY_UID
from kneekit.linking.visit_details import VisitDetails, read_visit_details
from kneekit.notices import Code, Notice, Status, plain_reasons
from kneekit.progress import Progress, no_progress
from kneekit.scoring.ranks import holds_ranks
from kneekit.scoring.thresholds import ThresholdChoice, ThresholdLike, standing_thresholds
from kneekit.sources.selection import data_name
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import FindingOptions, TableReader
from kneekit.tables.sidecar import Sidecar, sidecar_bytes
from kneekit.vocabulary import Side

RESEARCH_ONLY = "For research only. These scores are no diagnosis, and kneekit is not a medical device."
COLUMNS = ("Accession number", "Date", "Side", "Status", "Findings over threshold (research only)", "Note", STUDY_UID)
_SIDES = {Side.LEFT: "left", Side.RIGHT: "right", Side.UNKNOWN: "unknown"}


@dataclass(frozen=True)
class ResultsList:
    table: pd.DataFrame
    """A row for each study, the latest first: the ``COLUMNS``, and then each finding's score."""
    thresholds: dict[str, float]
    notices: list[Notice]


def results(
    predictions: LabelsLike,
    out: PathLike | None = None,
    *,
    data: TableLike | None = None,
    threshold: ThresholdLike = None,
    progress: Progress = no_progress,
    **options: Unpack[FindingOptions],
) -> ResultsList:
    """Turn predictions into a list that a colleague can read, for research only.

    Each study is listed with its accession number, date, side and status, and the findings that are over their
    thresholds. A study that failed is listed with the reason, and with no scores.

    Args:
        predictions: The table that ``predict`` wrote.
        out: The workbook (``.xlsx``) or the page (``.html``) to write, if any.
        data: Where to find the accession numbers and dates: the folder of DICOM files, or a table that has them.
        threshold: A score above it is positive. Give a number or a dict of numbers by finding. The default is the one
            that ``calibrate`` stored, or else 0.5.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read the tables, as the command's options of
            those names do.

    Returns:
        The list as a DataFrame in ``table``, the ``thresholds``, and the ``notices``.

    Example:
        >>> kneekit.results("predictions.csv", "results.xlsx", data="dicom").table["Status"].value_counts()
    """
    is_workbook = out is not None and Path(out).suffix.lower() == ".xlsx"
    if out is not None:
        if not is_workbook and Path(out).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{out}: results are a workbook or a page. Give a name that ends in .xlsx or .html.")
        check_output(out, [predictions, data], workbook=is_workbook)
    reader = TableReader.for_tables([predictions], **options)
    table = reader.labels(predictions)
    reader.check_named_findings([table.scores])
    scores = table.without_fillers().dropna(axis=1, how="all")
    thresholds, origins = _thresholds(table, name_of(predictions, "The table"), threshold, list(scores.columns))
    sidecar = table.sidecar or Sidecar(made_by="")
    details, notices = _details(data, table.uids, sidecar, reader, progress)

    rows = [
        _row(str(uid), own, thresholds, details.get(str(uid), VisitDetails()), sidecar)
        for uid, own in scores.iterrows()
    ]
    rows.sort(key=lambda row: str(row[0]))
    rows.sort(key=lambda row: str(row[1]), reverse=True)
    notices = [*table.notices, *notices]
    if out is not None:
        about = [(finding, thresholds[finding], origins[finding]) for finding in scores.columns]
        mode = widest_mode([predictions, data, *{own.file for own in details.values()}])
        write = _write_workbook if is_workbook else _write_page
        notices += write(Path(out), rows, about, mode)
    return ResultsList(pd.DataFrame(rows, columns=[*COLUMNS, *scores.columns]), thresholds, notices)


def _thresholds(
    table: LabelTable, name: str, threshold: ThresholdLike, findings: list[str]
) -> tuple[dict[str, float], dict[str, str]]:
    if holds_ranks(table):
        raise TableError(
            f"{name}: holds ranks, which say only how a study compares with the others in its table. Predict with "
            "--combine probability."
        )
    choice = ThresholdChoice.parse(threshold, table.findings)
    if choice.rule:
        raise RecipeError("Thresholds are chosen by `kneekit calibrate`. Here, give --threshold a number.")
    thresholds, origins = standing_thresholds(table)
    thresholds, origins = thresholds | choice.given, origins | dict.fromkeys(choice.given, "given")
    return {finding: thresholds[finding] for finding in findings}, origins


def _details(
    data: TableLike | None, uids: list[str], sidecar: Sidecar, reader: TableReader, progress: Progress
) -> tuple[dict[str, VisitDetails], list[Notice]]:
    if data is None:
        return {}, []
    details = read_visit_details(data, set(uids), set(uids) - sidecar.sides.keys(), reader, progress)
    if uids and not details:
        raise DataError(
            f"{data_name(data)}: has none of the {len(uids)} studies, such as {some_ids(uids, 1)}. Give the data that "
            "they were predicted from."
        )
    absent = "is not in the data, so it has no accession number or date"
    return details, [Notice(Code.UNKNOWN_STUDY, absent, uid) for uid in uids if uid not in details]


def _row(
    uid: str, scores: pd.Series, thresholds: Mapping[str, float], details: VisitDetails, sidecar: Sidecar
) -> list[object]:
    known = scores.dropna().sort_values(ascending=False, kind="stable")
    over = [f"{finding} ({score:.2f})" for finding, score in known.items() if score > thresholds[str(finding)]]
    status = sidecar.status.get(uid, Status.FAILED if known.empty else "scored")
    notes = list(sidecar.reasons.get(uid, ()))
    if status != Status.OK and not notes:  # a sidecar of format 1 has only its notices
        notes = plain_reasons(uid, (notice for notice in sidecar.notices if notice.where == uid))
    if known.empty and not notes:
        notes.append("it has no scores")
    if 0 < len(known) < len(scores):
        notes.append(f"no score for {', '.join(scores.index[scores.isna()])}")
    if uid in sidecar.in_sample:
        notes.append("the model was trained on this study, so its scores may only repeat its labels")
    side = _SIDES[sidecar.sides.get(uid, details.side)]
    findings = ", ".join(over) or ("" if known.empty else "none")
    return [details.accession, details.day, side, str(status), findings, "; ".join(notes), uid, *scores]


def _write_workbook(
    path: Path, rows: list[list[object]], about: list[tuple[str, float, str]], mode: int
) -> list[Notice]:
    from kneekit.tables.workbook_writer import workbook_bytes

    header = [*COLUMNS, *(finding for finding, _, _ in about)]
    thresholds = [("Finding", "Threshold", "Which was"), *about, (), ("", "", RESEARCH_ONLY)]
    content = workbook_bytes({"Results (research only)": [header, *rows], "Thresholds": thresholds}, RESEARCH_ONLY)
    notices = make_room(path)
    write_together({sidecar_path(path): sidecar_bytes(Sidecar(made_by="results"), content), path: content}, mode)
    return notices


def _write_page(path: Path, rows: list[list[object]], about: list[tuple[str, float, str]], mode: int) -> list[Notice]:
    from kneekit.plots.page import render_template

    page = render_template(
        "results.html", warning=RESEARCH_ONLY, rows=[row[: len(COLUMNS)] for row in rows], about=about
    )
    return write_page(path, page.encode(errors="replace"), mode)
