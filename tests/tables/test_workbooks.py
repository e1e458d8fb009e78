import re
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

import kneekit
from kneekit.errors import TableError
from kneekit.tables.parsing import read_table

UID = "StudyInstanceUID"
ROWS = [[UID, "Report", "ACL", "MCL"], ["1.2.1", "Torn.", 1, 0], ["1.2.2", "Whole.", 0, 1], ["1.2.3", "Odd.", 0, 0]]


@pytest.fixture
def book():
    made = openpyxl.Workbook()
    for row in ROWS:
        made.active.append(row)
    return made


@pytest.fixture
def read(book, tmp_path):
    def save_and_read(pattern=None, replacement=None):
        """The pattern is replaced in the sheet's XML, for what openpyxl does not write."""
        book.save(tmp_path / "saved.xlsx")
        with zipfile.ZipFile(tmp_path / "saved.xlsx") as saved, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as changed:
            for name in saved.namelist():
                content = saved.read(name).decode()
                if pattern and name.endswith("sheet1.xml"):
                    content, count = re.subn(pattern, replacement, content)
                    assert count == 1
                changed.writestr(name, content)
        return read_table(tmp_path / "t.xlsx", UID)

    return save_and_read


def test_the_size_that_a_sheet_claims_is_not_trusted(read):
    assert read('dimension ref="A1:D4"', 'dimension ref="A1:B2"').rows[-1] == ["1.2.3", "Odd.", "0", "0"]


def test_a_far_formatted_cell_is_no_part_of_the_table(book, read):
    book.active["XFD1048576"].font = Font(bold=True)
    assert (read().header, read().lines) == (ROWS[0], [2, 3, 4])


@pytest.mark.parametrize(("value", "said"), [("=1-D3", "a formula with no stored value"), ("#N/A", "the error #N/A")])
def test_a_cell_without_a_value_is_refused_where_it_is_needed(book, read, value, said):
    book.active["C3"] = value
    assert read().fractions("MCL").tolist() == [0, 1, 0]
    with pytest.raises(TableError, match=f"line 3: 'ACL' is {said}"):
        read().fractions("ACL")


@pytest.mark.parametrize(("kind", "stored", "expected"), [("n", "1", "1"), ("str", "", "")])
def test_a_formula_gives_its_stored_value(read, kind, stored, expected):
    table = read('<c r="C3".*?</c>', f'<c r="C3" t="{kind}"><f>A1</f><v>{stored}</v></c>')
    assert table.text("ACL") == ["1", expected, "0"]


def test_a_formula_that_only_quotes_text_is_that_text(book, read):
    book.active["A2"] = '="0001"'
    assert read().keys(UID)[0] == "0001"


def test_a_cell_merged_down_holds_for_each_row_and_one_merged_across_is_refused(book, read):
    book.active.merge_cells("C2:C3")
    assert read().fractions("ACL").tolist() == [1, 1, 0]
    book.active.merge_cells("C4:D4")
    with pytest.raises(TableError, match="line 4: 'MCL' is part of the merged cells C4:D4"):
        read().fractions("MCL")


def test_a_merged_title_and_a_header_of_two_rows_are_read(book, read):
    sheet = book.active
    sheet.insert_rows(1, 2)
    sheet["A1"], sheet["A2"], sheet["B2"], sheet["C2"] = "Knee study", UID, "Report", "Ligaments"
    for area in ("A1:H1", "A2:A3", "B2:B3", "C2:D2"):
        sheet.merge_cells(area)
    assert (read().header, read().lines) == (ROWS[0], [4, 5, 6])


def test_rows_that_go_on_in_another_sheet_are_refused(book, read):
    book.create_sheet("More").append(["1.2.4", "Torn.", 1, 1])
    with pytest.raises(TableError, match="the sheet 'More' looks like more rows"):
        read()


def test_a_sheet_of_notes_is_named_and_not_read(book, read, tmp_path):
    book.create_sheet("Key").append([1, "torn"])
    assert len(read()) == 3
    (notice,) = kneekit.read_labels(tmp_path / "t.xlsx").notices
    assert notice.code == "unused-sheet" and "'Key'" in notice.private


def test_a_hidden_sheet_is_never_read_in_place_of_a_visible_one(book, read):
    hidden, visible = book.active, book.create_sheet("New")
    book.active, hidden.sheet_state = visible, "hidden"
    visible.append(["Study", "ACL"])
    with pytest.raises(TableError, match=r"only the sheet 'Sheet' \(hidden\)"):
        read()
    visible["A1"] = UID
    with pytest.raises(TableError, match=r"the sheets 'Sheet' \(hidden\), 'New' all have"):
        read()


def test_a_note_beside_the_table_is_named_and_the_rest_of_a_report_is_refused(book, read):
    book.active["G2"] = "1 means torn"
    assert [notice.code for notice in read().notices] == ["unused-column"]
    book.active.delete_cols(3, 5)
    book.active["C3"] = "but an effusion"
    with pytest.raises(TableError, match="line 3: cell 3 has no header"):
        read()


def test_an_id_with_more_digits_than_a_spreadsheet_keeps_is_refused(book, read):
    book.active["A2"] = 123456789012340
    assert read().keys(UID)[0] == "123456789012340"
    book.active["A2"] = 1234567890123450
    with pytest.raises(TableError, match="line 2: 'StudyInstanceUID' is stored as a number"):
        read().keys(UID)
