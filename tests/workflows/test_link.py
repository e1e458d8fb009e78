import pytest

import kneekit
from kneekit.errors import TableError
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
