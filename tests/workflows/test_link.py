import openpyxl
import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.linking.keys import key_named
from kneekit.notices import Code
from tests.series import write_series
from tests.support import rows_of

NUMBERS = {"2.1": "00417", "2.2": "A9", "2.3": "A9", "2.4": "555", "2.5": None, "2.6": "0088", "2.7": "31"}
TABLE = "Acc Nr;Text;Site\n00417;=Large effusion.;north\nA9;x;y\n88;No effusion.;south\n31;one;z\n31;two;z\n777;x;y\n"


@pytest.fixture
def hospital(tmp_path):
    for uid, number in NUMBERS.items():
        write_series(
            tmp_path / "dicom" / uid, offsets_mm=[0, 4], shape=(4, 4), StudyInstanceUID=uid, AccessionNumber=number
        )
    (tmp_path / "reports.csv").write_text(TABLE)
    return tmp_path / "dicom", tmp_path / "reports.csv"


def test_only_exact_one_to_one_matches_are_joined_and_the_rest_are_listed(hospital):
    result = kneekit.link(*hospital, id_column="acc nr", report_column="text")
    assert (result.header, result.rows) == (
        ["StudyInstanceUID", "Acc Nr", "Report", "Site"],
        [["2.1", "00417", "=Large effusion.", "north"]],
    )
    assert sorted((notice.code, notice.where) for notice in result.notices) == [
        *((Code.AMBIGUOUS, where) for where in ("line 3", "line 5, 6")),
        *((Code.UNMATCHED_ROW, where) for where in ("line 4", "line 7")),
        *((Code.UNMATCHED_STUDY, where) for where in ("2.4", "2.5", "2.6")),
    ]
    assert "--ignore-leading-zeros" in next(notice.detail for notice in result.notices if notice.where == "line 4")


def test_the_linked_table_goes_straight_to_labels(hospital, cli, tmp_path):
    columns = ("--id-column", "Acc Nr", "--report-column", "Text", "--ignore-leading-zeros")
    cli("link", *hospital, *columns, "--out", tmp_path / "studies.csv")
    assert cli("link", *hospital, *columns).stdout == (tmp_path / "studies.csv").read_text()
    assert rows_of(tmp_path / "studies.csv")[0]["Report"] == "'=Large effusion."
    states = kneekit.labels(tmp_path / "studies.csv", tmp_path / "labels.csv").states
    assert states.Effusion.to_dict() == {"2.1": "present", "2.6": "absent"}


def test_the_wrong_column_is_an_error(hospital):
    with pytest.raises(TableError, match="no row matches exactly one study"):
        kneekit.link(*hospital, id_column="Site")


def test_a_linked_table_that_has_been_annotated_is_not_replaced(corpus, tmp_path):
    arguments = corpus, corpus / "reports.csv", (out := tmp_path / "studies.csv")
    assert kneekit.link(*arguments) == kneekit.link(*arguments)
    out.write_text(out.read_text().replace("Report", "Report,ACL", 1))
    with pytest.raises(kneekit.KneekitError, match="has been edited"):
        kneekit.link(*arguments)


ANNA = {"PatientID": "00123", "PatientName": "Müller^Anna", "PatientBirthDate": "19800302", "StudyDate": "20240131"}
LONG = 1234567890123450


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    """Studies 2.1 and 2.2 have short numbers, and 2.3 and 2.4 long ones that differ only in their last digit."""
    folder = tmp_path_factory.mktemp("patients")
    for uid, number in {"2.1": "A1", "2.2": "A2", "2.3": LONG, "2.4": LONG + 7}.items():
        tags = {"StudyInstanceUID": uid, "AccessionNumber": str(number), "SpecificCharacterSet": "ISO_IR 192"}
        write_series(folder / uid, offsets_mm=[0, 4], shape=(4, 4), **tags, **(ANNA if uid == "2.1" else {}))
    return folder


def test_every_column_is_kept_and_reports_are_joined(patients, tmp_path):
    (tmp_path / "t.csv").write_text('#,,AccessionNumber,T2,T2*,A,B,,\n1,x,="A1",2,3,Torn.,Old.,note,\n')
    result = kneekit.link(patients, tmp_path / "t.csv", tmp_path / "out.csv", report_column=["B", "A"])
    assert dict(zip(result.header, *result.rows, strict=True)) == {
        **{"StudyInstanceUID": "2.1", "#": "1", "Column 2": "x", "AccessionNumber": "A1", "T2": "2", "T2*": "3"},
        **{"Report": "Old.\n\nTorn.", "Column 8": "note"},
    }


def test_the_rest_of_a_report_is_no_column(patients, tmp_path):
    (tmp_path / "t.csv").write_text("AccessionNumber,Report,,\nA1,No effusion, but a tear,\n")
    with pytest.raises(TableError, match="line 2: cell 3 has no header"):
        kneekit.link(patients, tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("column", "right", "wrong"),
    [
        ("StudyInstanceUID", "2.1", "2.2"),
        ("MRN", "123", "987654"),
        ("Date of birth", "02.03.1980", "02.03.1981"),
        ("exam_date", "2024-01-31 08:15", "2024-01-30 08:15"),
        ("Patient's Name", "Anna Mueller", "Berta Mueller"),
        ("Patient", "00123", "Berta Roe"),
    ],
)
def test_any_other_key_must_agree_and_is_never_stored(patients, tmp_path, column, right, wrong):
    def linked(value):
        table = pd.DataFrame({"AccessionNumber": ["A1", "A2"], column: [value, None]})
        return kneekit.link(patients, table, tmp_path / "out.csv")

    assert [row[0] for row in linked(right).rows] == ["2.1", "2.2"]
    result = linked(wrong)
    (conflict,) = (notice for notice in result.notices if notice.code == Code.KEY_CONFLICT)
    assert [row[0] for row in result.rows] == ["2.2"] and column in conflict.detail and conflict.where == "line 1"
    stored = (tmp_path / "out.csv.json").read_text()
    assert [text for text in ("Anna", "Berta", "987654", "19800302", "02.03.", "-01-30") if text in stored] == []


@pytest.mark.parametrize(
    ("column", "header", "agreeing", "disagreeing"),
    [
        (
            "DOB",
            "19800302",
            "1980-03-02|3/2/80|2.3.1980|19800302|2031980|2-Mar-80|2. März 1980|29282|1980|1980-03-02T00:00:00|?|NA",
            "1980-02-03|3/3/80|19800303|2-Apr-80|29283|1981",
        ),
        (
            "Name",
            "O'Neil-Müller^Anna^Maria",
            "ONEIL MUELLER, ANNA|Mrs Anna O’Neil-Muller|Müller, A.|Müller|Άννα Μύλλερ|",
            "Anna Roe|Müller, B.|Müller, Agnes|A. M.",
        ),
        ("Patient ID", "00123", "123|123.0|00-123", "1230|124|X123"),
    ],
)
def test_every_way_of_writing_a_key_agrees(column, header, agreeing, disagreeing):
    cells = f"{agreeing}|{disagreeing}".split("|")
    assert [cell for cell in cells if key_named(column).contradicts(cell, [header])] == disagreeing.split("|")


def test_a_table_of_other_patients_names_the_column(patients):
    with pytest.raises(TableError, match=r"no row agrees.*'PatientID'"):
        kneekit.link(patients, pd.DataFrame({"AccessionNumber": ["A1"], "PatientID": ["9"]}))


def test_a_number_that_a_spreadsheet_rounded_is_refused(patients, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["AccessionNumber"])
    book.active.append([LONG])
    book.save(tmp_path / "t.xlsx")
    rounded = (pd.DataFrame({"AccessionNumber": [cell]}) for cell in (LONG, "1.23457E+15", "1,23E+15", 1e17))
    for table in (tmp_path / "t.xlsx", *rounded):
        with pytest.raises(TableError, match="that column as text"):
            kneekit.link(patients, table)
    whole = kneekit.link(patients, pd.DataFrame({"AccessionNumber": [LONG, LONG + 7]}))
    assert [row[0] for row in whole.rows] == ["2.3", "2.4"]


def test_each_of_thousands_of_columns_is_looked_at_once(patients, monkeypatch):
    looks = []
    monkeypatch.setattr("kneekit.tables.cells.column_key", lambda name: looks.append(name) or name.lower())
    table = pd.DataFrame([["A1", *range(3000)]], columns=["AccessionNumber", *map(str, range(3000))])
    assert len(kneekit.link(patients, table).header) == 3002 and len(looks) < 4000


def test_standard_output_is_utf8_without_escapes(patients, cli, tmp_path):
    (tmp_path / "t.csv").write_text("AccessionNumber,Report\nA1,Ρήξη\x1b[2J\f\n", encoding="utf-8")
    assert cli("link", patients, tmp_path / "t.csv").stdout_bytes.decode().endswith("2.1,A1,Ρήξη\\x1b[2J\f\n")


@pytest.fixture
def visits(tmp_path):
    """Patient 7 came twice. Patient 8 had two studies on one day. No study has an accession number."""
    studies = {"3.1": ("7", "20240201"), "3.2": ("7", "20240325"), "3.3": ("8", "20240102"), "3.4": ("8", "20240102")}
    for uid, (patient, day) in studies.items():
        tags = {"StudyInstanceUID": uid, "PatientID": patient, "StudyDate": day}
        write_series(tmp_path / "dicom" / uid, offsets_mm=[0, 4], shape=(4, 4), **tags)
    return tmp_path / "dicom"


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-02-01", "2024-03-25 14:05", "2024-01-02"),
        ("01/02/2024", "25/03/2024", "02/01/2024"),
        ("2/1/24", "3/25/24", "1/2/24"),
        ("01.02.2024", "25.3.24", "2.1.2024"),
        ("20240201", "45376", "2 Jan 2024"),
    ],
)
def test_rows_are_joined_on_patient_and_date_and_two_studies_of_a_day_are_ambiguous(visits, dates):
    table = pd.DataFrame({"PatientID": ["7", "7", "8"], "StudyDate": dates, "Report": list("abc")})
    for result in (
        kneekit.link(visits, table),
        kneekit.link(visits, table.rename(columns={"PatientID": "MRN"}), id_column="MRN"),
    ):
        assert [(row[0], row[-1]) for row in result.rows] == [("3.1", "a"), ("3.2", "b")]
        assert [(notice.code, notice.where) for notice in result.notices] == [(Code.AMBIGUOUS, "line 3")]
        assert "2024" not in result.notices[0].detail


@pytest.mark.parametrize(
    ("columns", "said"),
    [({"Date": ["01/02/2024"]}, "day or the month first"), ({"Date": ["spring"]}, "is no date"), ({}, "study's date")],
)
def test_a_join_on_patient_and_date_guesses_nothing(visits, columns, said):
    with pytest.raises(TableError, match=said):
        kneekit.link(visits, pd.DataFrame({"PatientID": ["7"], **columns}))


@pytest.mark.parametrize("order", [1, -1])
def test_an_addendum_on_a_row_of_its_own_is_added_to_its_report(hospital, order):
    rows = [("31", "Final", "First."), ("31", "Final", "NACHTRAG: second."), ("31", "Addendum", "Third.")][::order]
    table = pd.DataFrame([*rows, ("555", "Final", "One."), ("555", "Final", "Another.")])
    table.columns = ["AccessionNumber", "Report type", "Report"]
    result = kneekit.link(hospital[0], table)
    assert result.rows == [["2.7", "31", "Final", "First.\n\nNACHTRAG: second.\n\nAddendum: Third."]]
    assert [notice.code for notice in result.notices].count(Code.ADDENDUM) == 2
    assert "line 4, 5" in [notice.where for notice in result.notices if notice.code == Code.AMBIGUOUS]


def test_an_addendum_of_another_patient_is_not_joined(hospital):
    table = pd.DataFrame(
        {"AccessionNumber": ["31", "31", "555"], "MRN": list("ABC"), "Report": ["x", "Addendum: y", "z"]}
    )
    assert [row[0] for row in kneekit.link(hospital[0], table).rows] == ["2.4"]


def test_labels_reads_an_addendum_row_and_still_refuses_two_reports_of_one_study():
    def read(later):
        return kneekit.labels(pd.DataFrame({"StudyInstanceUID": ["1", "1"], "Report": ["ACL intact.", later]}))

    table = read("Addendum: large effusion.")
    assert table.states.loc["1", ["ACL", "Effusion"]].tolist() == ["absent", "present"]
    assert [notice.code for notice in table.notices] == [Code.ADDENDUM]
    with pytest.raises(TableError, match="also on line 1"):
        read("Large effusion.")


def test_a_study_whose_pixels_are_cut_short_keeps_its_number_and_date(tmp_path):
    tags = {"StudyInstanceUID": "2.1", "AccessionNumber": "00417", "StudyDate": "20240530", "PatientID": "P1"}
    write_series(tmp_path / "dicom", offsets_mm=[0, 4], **tags)
    for path in filter(lambda path: path.is_file(), (tmp_path / "dicom").rglob("*")):
        path.write_bytes(path.read_bytes()[:-100])
        path.chmod(0o600)
    for key, columns in (("Acc", {"Acc": ["00417"]}), ("PatientID", {"PatientID": ["P1"], "StudyDate": "2024-05-30"})):
        result = kneekit.link(tmp_path / "dicom", pd.DataFrame(columns), tmp_path / "linked.csv", id_column=key)
        (notice,) = result.notices
        assert result.rows[0][0] == notice.where == "2.1" and "damaged: one is cut short" in notice.detail
        assert notice.private == "accession number 00417, of 2024-05-30"
        assert "00417" not in (tmp_path / "linked.csv.json").read_text()
    scores = kneekit.LabelTable(pd.DataFrame({"ACL": [0.5]}, ["2.1"]))
    listed = kneekit.results(scores, tmp_path / "r.html", data=tmp_path / "dicom").table
    assert (listed["Accession number"][0], str(listed["Date"][0])) == ("00417", "2024-05-30")
    assert (tmp_path / "r.html").stat().st_mode & 0o777 == 0o600
