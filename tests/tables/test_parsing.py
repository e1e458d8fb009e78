import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneekit.errors import TableError
from kneekit.tables import parsing as tables
from kneekit.tables.csv_writer import write_table
from kneekit.tables.parsing import read_table

CLEAN = 'StudyInstanceUID,Report,Baker\'s,Medial OA\n1.10,"Kyste, petit.\nÉpanchement.",1,0.25\n007,Normal,0,\n'
SEMICOLONS = 'StudyInstanceUID;Report;Baker\'s;Medial OA\n1.10;"Kyste, petit.\nÉpanchement.";1;0,25\n007;Normal;0;\n'
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"StudyInstanceUID": str})


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


ROWS = [list(FRAME), ["1.10", FRAME.Report[0], True, 0.25], ["007", "Normal", 0, None]]
SAVED = {
    "clean": CLEAN.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons and decimal commas": SEMICOLONS.encode(),
    "tabs": SEMICOLONS.replace(";", "\t").encode(),
    "title rows": f"sep=;\nKnee study, 2026\n;;;\n{SEMICOLONS}".encode(),
    "empty rows": CLEAN.replace("\n007", "\n\n,,,\n007").encode() + b"\n\n",
    "Markdown fence": f"```csv\n{CLEAN}```\n".encode(),
    "index column": FRAME.to_csv().encode(),
    "reordered": FRAME.iloc[:, ::-1].to_csv(index=False).encode(),
    "headers retyped": CLEAN.replace("Baker's", "BAKER’S ")
    .replace("Medial OA", "medial_oa")
    .replace("StudyI", "study i")
    .encode(),
    "TRUE and 1.0": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",0.0,NA").encode(),
    "spaces after commas": CLEAN.replace('0,"', '0 , "').replace(",1,", ", 1, ").encode(),
    "xlsx": workbook([["Notes"]], [["Knee study"], [], *ROWS]),
    "parquet": FRAME.to_parquet(),
}


def read(tmp_path, content, encoding=None):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "t.csv", "StudyInstanceUID", encoding)


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_result(tmp_path, way):
    table = read(tmp_path, SAVED[way])
    assert table.keys("StudyInstanceUID") == ["1.10", "007"]
    assert table.text("Report") == ["Kyste, petit.\nÉpanchement.", "Normal"]
    np.testing.assert_array_equal([table.fractions("Baker's"), table.fractions("Medial OA")], [[1, 0], [0.25, np.nan]])


def test_a_legacy_code_page_is_never_guessed(tmp_path):
    content = "StudyInstanceUID,Report,Baker’s\n1,Ρήξη,1\n".encode("cp1253")
    assert read(tmp_path, content).fractions("Baker's").tolist() == [1]
    with pytest.raises(TableError, match=r"line 2: 'Report' is not UTF-8.*--encoding"):
        read(tmp_path, content).text("Report")
    assert read(tmp_path, content, "cp1253").text("Report") == ["Ρήξη"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "The file is empty"),
        ("uid,ACL\n1,0\n", "no header row has the column 'StudyInstanceUID'"),
        ("StudyInstanceUID,ALC\n1,0\n", "has no column 'ACL'. Did you mean 'ALC'?"),
        ("StudyInstanceUID,ACL,acl\n1,0,1\n", "2 columns named 'ACL'"),
        ("StudyInstanceUID,ACL\n1,0\n\n1,1\n", "line 4: StudyInstanceUID 1 is also on line 2"),
        ("StudyInstanceUID,ACL\n,0\n", "line 2: 'StudyInstanceUID' is blank"),
        ("StudyInstanceUID,ACL\n1.\u200b2,0\n", "holds an invisible character"),
        ("StudyInstanceUID,ACL\n\xe9 1,0\ne\u0301\xa01,0\n", "is also on line 2"),
        ("StudyInstanceUID,ACL\n1,1\nTotal,1\n", "line 3: 'Total' looks like a row of totals"),
        ("StudyInstanceUID,ACL\n1,0\n2,3\n", "line 3: 'ACL' is '3'"),
        ("StudyInstanceUID,ACL\n1,-0.1\n", "line 2: 'ACL' is '-0.1'"),
        ("StudyInstanceUID,ACL\n1,inf\n", "line 2: 'ACL' is 'inf'"),
        ("StudyInstanceUID,ACL\n1,0,5\n", "line 2: has 3 cells"),
        ('StudyInstanceUID,ACL\n"1,0\n2,1\n', "line 2: a quoted cell is not closed"),
        ("StudyInstanceUID,ACL,MCL\n1,0,1\n2,0", "line 3: ends in mid-row"),
        (workbook(ROWS, ROWS), "all have the column"),
        (workbook(ROWS)[:900], "is not a readable .xlsx"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "an old .xls"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, content, said):
    with pytest.raises(TableError, match=re.escape(said)):
        table = read(tmp_path, content)
        table.keys("StudyInstanceUID"), table.fractions("ACL")


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(TableError, match="over the limit of 512 MB"):
        read_table(tmp_path / "t.csv", "StudyInstanceUID")


def test_a_workbook_keeps_the_leading_zeros_that_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["StudyInstanceUID"])
    book.active.append([42])
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", "StudyInstanceUID").keys("StudyInstanceUID") == ["00042"]


@given(text=st.text("=+-@'\t\n\",; aé1"))
def test_any_text_comes_back_and_is_never_a_formula(tmp_path, text):
    write_table(tmp_path / "t.csv", ["key", "text"], [["1", text]])
    table = read_table(tmp_path / "t.csv", "key")
    assert table.text("text") == [text]
    assert not table.rows[0][1].startswith(tuple("=+-@\t"))


def test_a_header_is_never_a_formula(tmp_path):
    write_table(tmp_path / "t.csv", ["key", "=cmd"], [["1", "x"]])
    assert (tmp_path / "t.csv").read_text().startswith("key,'=cmd")
    assert read_table(tmp_path / "t.csv", "key").text("=cmd") == ["x"]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "cp1250"])
def test_a_code_page_is_not_forced_on_a_table_that_is_plainly_unicode(tmp_path, saved_as):
    (tmp_path / "t.csv").write_text("key,text\n1,Großer Erguss\n", encoding=saved_as)
    assert read_table(tmp_path / "t.csv", "key", "cp1250").text("text") == ["Großer Erguss"]
