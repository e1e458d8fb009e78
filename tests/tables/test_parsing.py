import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kneekit
from kneekit.errors import TableError
from kneekit.tables import parsing as tables
from kneekit.tables.csv_writer import write_table
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import read_keys, read_table
from kneekit.tables.sidecar import Sidecar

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
    "UTF-16 BE": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "a title that holds the key": f"StudyInstanceUID:,all\nFrom:,2026\n{CLEAN}".encode(),
    "the same without a colon": f"StudyInstanceUID,all,,\nPrinted,today\n{SEMICOLONS.replace(';', '|')}".encode(),
    "ids as formulas": CLEAN.replace("1.10", '"=""1.10"""').replace("007", '="007"').encode(),
    "dashes under the header": CLEAN.replace("OA\n", "OA\n-----,---,---,---\n").encode(),
    "empty last cells left out": CLEAN.replace("0,\n", "0\n").encode(),
    "trailing commas": CLEAN.replace("OA\n", "OA,,,\n").replace("0.25", "0.25,,,").encode(),
    "two exports": CLEAN.replace("\n007", '\n\ufeff"StudyInstanceUID",REPORT,Baker\'s,Medial OA\n007').encode(),
    "two exports with titles, in two orders": (
        f"Export of 1 May\n{FRAME[:1].to_csv(index=False)}Export of 2 May\n{FRAME.iloc[1:, ::-1].to_csv(index=False)}"
    ).encode(),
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
    "full-width digits": CLEAN.replace("0.25", "０．２５").encode(),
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
    with pytest.raises(TableError, match=r"line 2: 'Report' is not valid.*--encoding"):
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
        ("StudyInstanceUID,ACL\n1.23E+15,0\n", "a long number that a spreadsheet has rounded"),
        ("1.2.1,0\n1.2.2,1\nStudyInstanceUID,ACL\n", "line 1: looks like a row, but stands above the header on line 3"),
        ("1.2.1,0\nStudyInstanceUID,ACL\nz1,0\n1.2.2,1\n", "line 1: looks like a row"),
        ("StudyInstanceUID,ACL\n1,0\nStudyInstanceUID,ACL,MCL\n2,1,1\n", "line 3: is a second header"),
        ("StudyInstanceUID,ACL\n1,0\nPrinted by the archive", "line 3: has 1 of the header's 2 cells"),
        ("StudyInstanceUID,ACL,\n1,0,5\n", "line 2: cell 3 has no header"),
        ("StudyInstanceUID,ACL\n1,0\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("StudyInstanceUID,ACL\n1,0\xa0\n".encode("cp1252"), "--encoding cp1253"),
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


@pytest.mark.parametrize(
    ("saved_as", "named"),
    [
        ("utf-8-sig", "cp1250"),
        ("utf-16", "cp1250"),
        ("utf-16", "utf-16"),
        ("utf-16-be", "utf_16_be"),
        ("cp1250", "windows-1250"),
        ("latin-1", "latin-1"),
        ("cp850", "cp850"),
        ("mac_roman", "macroman"),
    ],
)
def test_a_byte_order_mark_decides_and_then_the_named_codec(tmp_path, saved_as, named):
    content = "StudyInstanceUID,text\n1,Großer Erguss\n".encode(saved_as)
    assert read(tmp_path, content, named).text("text") == ["Großer Erguss"]


@pytest.mark.parametrize("name", ["greek-ish", "base64", "rot13", "idna"])
def test_what_is_no_encoding_of_text_is_refused(tmp_path, name):
    with pytest.raises(TableError, match=f"--encoding {name}: is not an encoding"):
        read(tmp_path, CLEAN, name)


def test_a_table_of_our_own_is_utf8_whatever_the_other_tables_are(tmp_path):
    write_table_output(tmp_path / "t.csv", ["key", "text"], [["1", "Ρήξη"]], Sidecar(made_by="link"))
    assert read_table(tmp_path / "t.csv", "key", "cp1253").text("text") == ["Ρήξη"]
    (tmp_path / "t.csv").write_text("key,text\n1,Ρήξη\n", encoding="cp1253")
    with pytest.raises(TableError, match="read as UTF-8 whatever --encoding says"):
        read_table(tmp_path / "t.csv", "key", "cp1253").text("text")


@pytest.mark.parametrize(("encoding", "junk"), [("utf-8", b"\xff\xc3"), ("utf-16-le", b"\x3d\xd8")])
def test_only_a_needed_cell_has_to_decode(tmp_path, encoding, junk):
    before, after = "StudyInstanceUID,Name,Report\n1,".encode(encoding), ",L\ufffdsion\n".encode(encoding)
    table = read(tmp_path, before + junk + after, encoding)
    assert table.text("Report") == ["L\ufffdsion"]
    with pytest.raises(TableError, match=r"line 2: 'Name' is not valid.*--encoding"):
        table.text("Name")


def test_a_finding_whose_header_did_not_decode_is_not_taken_for_missing(tmp_path):
    (tmp_path / "t.csv").write_text("StudyInstanceUID,ACL,Ödem\n1,0,1\n", encoding="cp1252")
    with pytest.raises(TableError, match="--encoding"):
        kneekit.read_labels(tmp_path / "t.csv", findings=["ACL", "Ödem"])


@pytest.mark.parametrize(("header", "meant"), [("Efusion", "Effusion"), ("OA medial", "Medial OA"), ("MLC", "MCL")])
def test_a_misspelt_finding_is_named(header, meant):
    with pytest.raises(TableError, match=f"has '{header}' but no '{meant}'"):
        kneekit.read_labels(pd.DataFrame({"StudyInstanceUID": ["1"], "ACL": 1, header: 0}))


def test_other_findings_are_no_misspellings():
    frame = pd.DataFrame({"StudyInstanceUID": ["1"], "Fracture": 1, "PCL": 0, "LCL": 0, "Patellar OA": 1})
    (notice,) = kneekit.read_labels(frame).notices
    assert notice.detail.startswith("the table has no ACL, MCL") and notice.detail.endswith("PCL, LCL, Patellar OA")


def test_names_that_differ_only_in_punctuation_are_two_columns(tmp_path):
    table = read(tmp_path, "StudyInstanceUID,T2,T2*\n1,0,1\n")
    assert (table.text("T2"), table.text("t2*")) == (["0"], ["1"])
    only_one = pd.DataFrame({"StudyInstanceUID": ["1"], "T2*": 1})
    with pytest.raises(TableError, match="--finding T2: no table has labels"):
        kneekit.read_labels(only_one, findings=["T2", "T2*"])


def test_trailing_commas_cost_nothing_and_a_far_header_is_refused(tmp_path):
    rows = "".join(f"\n{number},x" for number in range(2000)) + "\n"
    table = read(tmp_path, "StudyInstanceUID,Report" + "," * 16_000 + rows)
    assert (table.header, table.rows[-1]) == (["StudyInstanceUID", "Report"], ["1999", "x"])
    with pytest.raises(TableError, match="is 16002 columns wide"):
        read(tmp_path, "StudyInstanceUID,Report" + "," * 16_000 + "far" + rows)


def test_a_parquet_file_is_measured_as_it_unpacks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2**20)
    repeated = pa.table({"StudyInstanceUID": list(map(str, range(1000))), "Report": ["tear " * 2000] * 1000})
    pyarrow.parquet.write_table(repeated, tmp_path / "t.parquet")
    with pytest.raises(TableError, match="unpacks past the limit of 1 MB"):
        read_table(tmp_path / "t.parquet", "StudyInstanceUID")


def test_a_list_of_keys_is_a_table_a_dataframe_or_lines(tmp_path):
    (tmp_path / "lines").write_text('1.10\n\n="007"\n1.10\n', encoding="utf-16")
    (tmp_path / "table").write_text(CLEAN, encoding="cp1252")
    for source in (tmp_path / "lines", tmp_path / "table", FRAME, FRAME.set_index("StudyInstanceUID")):
        assert read_keys(source, "StudyInstanceUID") == ["1.10", "007"]
