"""``kneekit link``: join a hospital's table to its studies by accession number."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from kneekit.dicom.corpus import find_dicom_studies
from kneekit.dicom.headers import read_frames
from kneekit.dicom.reader import DicomReader
from kneekit.errors import DataError, TableError, some_ids, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import REPORT, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.tables.cells import column_key
from kneekit.tables.competition import Split
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import read_table
from kneekit.tables.sidecar import Sidecar

ACCESSION = "AccessionNumber"
FILES_ASKED = 16  # spread over a study's files, so that each of its series is heard


@dataclass(frozen=True)
class LinkResult:
    header: list[str]
    rows: list[list[str]]
    """The study's UID, then the table's own cells."""
    notices: list[Notice]
    """Every unmatched or ambiguous row and study."""


def link(
    data: PathLike,
    table: PathLike,
    out: PathLike | None = None,
    *,
    id_column: str = ACCESSION,
    report_column: str | None = None,
    ignore_leading_zeros: bool = False,
    split: Split = "train",
    encoding: str | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> LinkResult:
    """Give each row of ``table`` its ``StudyInstanceUID``, where exactly one row and one study share the number.

    ``report_column`` is renamed to ``Report``, so that the result can go straight to ``labels`` and ``train``.
    """
    if out is not None:
        check_output(out, [data, table])
    read = read_table(table, id_column, encoding)
    names = [name for name in read.header if column_key(name) not in ("", column_key(STUDY_UID))]
    if report_column is not None:
        read.text(report_column)  # fails now, with the columns that there are, if it is not one of them
        if REPORT in read and column_key(report_column) != column_key(REPORT):
            raise TableError(f"{table}: has a column '{REPORT}' besides '{report_column}'. Rename that one.")
    cells = list(zip(*map(read.text, names), strict=True))

    def key(number: str) -> str:
        return (number.strip().lstrip("0") or number.strip()) if ignore_leading_zeros else number.strip()

    rows: dict[str, list[int]] = defaultdict(list)
    for row, number in enumerate(read.text(id_column)):
        rows[key(number)].append(row)
    sources = find_dicom_studies(data, split, workers=workers, progress=progress).studies
    studies: dict[str, list[str]] = defaultdict(list)
    notices = []
    found = ordered_map(_accessions, sources, workers if len(sources) > 200 else 1)
    for done, (source, numbers) in enumerate(zip(sources, found, strict=True), 1):
        if len(numbers) == 1:
            studies[key(numbers[0])].append(source.uid)
        elif numbers:
            notices.append(Notice(Code.AMBIGUOUS, "has several accession numbers", source.uid, some_ids(numbers)))
        else:
            notices.append(Notice(Code.UNMATCHED_STUDY, "has no accession number", source.uid))
        progress("Reading accession numbers", done, len(sources))

    if not studies:
        raise DataError(f"{data}: no study has one accession number. Were they removed when it was anonymised?")
    notices += _mismatches(rows, studies, read.lines)
    pairs = [
        (studies[number][0], own[0]) for number, own in rows.items() if len(own) == len(studies.get(number, ())) == 1
    ]
    if not pairs:
        raise TableError(
            f"{table}: no row matches exactly one study in {data}. {some_of(notices, 2)}. Check --id-column."
        )
    header = [REPORT if report_column and column_key(name) == column_key(report_column) else name for name in names]
    result = LinkResult([STUDY_UID, *header], [[uid, *cells[row]] for uid, row in pairs], notices)
    if out is not None:
        sidecar = Sidecar(made_by="link", settings={"id_column": id_column}, notices=notices)
        notices += write_table_output(out, result.header, result.rows, sidecar, sources=[table])
    return result


def _accessions(source: DicomReader) -> list[str]:
    try:
        paths, _ = source.list_files()
    except DataError:
        return []
    results = map(read_frames, islice(paths, 0, None, max(1, len(paths) // FILES_ASKED)))
    return sorted({frames[0].acquisition.accession for frames in results if not isinstance(frames, Notice)} - {""})


def _mismatches(rows: dict[str, list[int]], studies: dict[str, list[str]], lines: list[int]) -> Iterator[Notice]:
    padded = {number.lstrip("0"): number for number in studies}
    for number, own in rows.items():
        where, uids = f"line {', '.join(str(lines[row]) for row in own)}", studies.get(number, [])
        if not uids:
            twin, detail = padded.get(number.lstrip("0")), "no study has its number"
            if twin:
                detail += ", but one has it with other leading zeros; if a spreadsheet dropped them, pass "
                detail += "--ignore-leading-zeros"
            yield Notice(Code.UNMATCHED_ROW, detail, where, private=some_ids(filter(None, (number, twin))))
        elif len(own) > 1 or len(uids) > 1:
            detail = f"its number is on {len(own)} rows and {len(uids)} studies: {some_of(uids)}"
            yield Notice(Code.AMBIGUOUS, detail, where, private=some_ids([number]))
    for number, uids in studies.items():
        for uid in () if number in rows else uids:
            yield Notice(Code.UNMATCHED_STUDY, "no row has its number", uid, private=number)
