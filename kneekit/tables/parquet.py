"""Parquet files as tables. A few kilobytes can unpack to gigabytes, so the size is measured on the way."""

from pathlib import Path

from pyarrow.parquet import ParquetFile

from kneekit.errors import TableError
from kneekit.tables.cells import Table, cell_text
from kneekit.tables.layout import MAX_CELLS

MAX_BATCH_ROWS = 256


def read_parquet(path: Path, max_bytes: int) -> Table:
    """The whole file, unless it unpacks to more than ``max_bytes``. A row's line counts the header as line 1."""
    try:
        with ParquetFile(path) as file:
            if _is_too_large(file, max_bytes):
                raise TableError(
                    f"{path}: unpacks past the limit of {max_bytes // 2**20} MB or {MAX_CELLS} cells. Split it."
                )
            table = file.read()
        columns = [[cell_text(value) for value in column.to_pylist()] for column in table.columns]
    except TableError:
        raise
    except Exception as error:  # pyarrow raises many kinds on a damaged file
        raise TableError(
            f"{path}: is not a readable Parquet file ({str(error)[:120]}). Save it again, or as CSV."
        ) from error
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table(path, list(table.column_names), rows, list(range(2, len(rows) + 2)))


def _is_too_large(file: ParquetFile, max_bytes: int) -> bool:
    """The metadata count a repeated value once, so the rows are also unpacked, a few at a time, and thrown away."""
    groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
    values = sum(group.column(column).num_values for group in groups for column in range(group.num_columns))
    if values > MAX_CELLS or sum(group.total_byte_size for group in groups) > max_bytes:
        return True
    largest_row = max([1, *(group.total_byte_size for group in groups)])  # no row is larger than its group
    unpacked = 0
    for batch in file.iter_batches(min(MAX_BATCH_ROWS, 2 * max_bytes // largest_row)):
        unpacked += batch.nbytes
        if unpacked > max_bytes:
            return True
    return False
