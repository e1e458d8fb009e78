"""Reading the table of studies for the image reader, which can do without reports."""

from kneekit.findings import REPORT
from kneekit.reports.sources import ReportTable, read_report_table
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader


def read_studies_to_label(reader: TableReader, source: TableLike) -> ReportTable:
    """A table of nothing but ids gives studies without reports. Any other must say which column holds them."""
    table, key = reader.table(source)
    if len(table.header) == 1 and reader.report_columns == (REPORT,) and table.keys(key):
        return ReportTable(dict.fromkeys(table.keys(key), ""), {}, table.notices)
    return read_report_table(reader, source)
