"""Three readers in one spreadsheet, in each layout, give what their three label tables give."""

import numpy as np
import pandas as pd
import pytest

import lab
from kneekit import KneekitError, read_labels

READERS = ["Anna", "Ben", "Chloe"]
RNG = np.random.default_rng(0)
CASES = pd.Index([f"{number:04}" for number in range(40)], name="Case")
TRUTH = pd.DataFrame(RNG.random((40, 2)) < 0.5, CASES, ["Plica", "ACL"]).astype(float)
TABLES = {name: abs(TRUTH - (RNG.random((40, 2)) < 0.2)).mask(RNG.random((40, 2)) < 0.2) for name in READERS}
BY_COLUMN = pd.DataFrame({name: own.Plica for name, own in TABLES.items()})
BY_ROW = pd.concat(TABLES, names=["Reader"]).reset_index()
LONG = BY_ROW.melt(["Case", "Reader"], var_name="finding", value_name="label").rename(columns={"Reader": "source"})
BOTH = {"id_column": "Case", "findings": ["Plica", "ACL"]}
PLICA = {"id_column": "Case", "findings": "Plica"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BY_COLUMN.replace({1.0: "yes", 0.0: "no"}).assign(Dora="no").to_csv("columns.csv")
    BY_ROW.to_csv("rows.csv", index=False)
    LONG.dropna().to_csv("long.csv", index=False)  # so each finding has other items, in another order


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("columns.csv --source Anna --source Ben --source Chloe --finding Plica", PLICA),
        ("rows.csv --source-column Reader --finding Plica --finding ACL", BOTH),
        ("long.csv --label-table", BOTH),
    ],
)
def test_each_layout_fuses_into_the_same_label_table(cli, command, options):
    said = cli("lab", "fuse", *command.split(), "--id-column=Case", "--out=out.csv")
    found, expected = read_labels("out.csv"), lab.fuse(TABLES, **options).labels
    assert (expected.confidence < 1).any(axis=None)  # there are ties
    for own, other in ((found.scores, expected.scores), (found.confidence, expected.confidence)):
        pd.testing.assert_frame_equal(own.sort_index(), other, atol=1e-6)
    assert said.stderr.count("Dora") == ("columns" in command) and "long table" not in said.stdout


def test_agree_names_the_readers_and_reads_their_grades():
    expected = lab.agree(TABLES, truth=TRUTH, **PLICA).as_json()
    assert lab.agree(BY_ROW, truth=TRUTH, source_column="Reader", **PLICA).as_json() == expected
    (2 * BY_COLUMN + 1).to_csv("grades.csv")
    graded = lab.agree("grades.csv", truth=TRUTH, sources=READERS, grades=["grades.csv:1=0,3=1"], **PLICA)
    assert graded.as_json() == expected


def test_a_fused_long_table_stays_long_and_says_how_to_get_one_to_train_on(cli):
    said = cli("lab", "fuse", "long.csv", "--id-column=Case", "--out=out.csv")
    assert list(pd.read_csv("out.csv")) == ["Case", "finding", "label", "p_0", "p_1"]
    assert "--label-table" in said.stdout.splitlines()[-1]
    for path in ("out.csv", "long.csv"):
        with pytest.raises(KneekitError, match=r"is a long table.*lab fuse --label-table"):
            read_labels(path, id_column="Case")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("columns.csv", {}, "--source Anna.*--source-column Reader"),
        (BY_COLUMN.rename_axis("item"), {"id_column": "item"}, "no column 'source'.*--source Anna"),
        ("columns.csv", {"sources": READERS}, "one --finding"),
        ("columns.csv", {"sources": ["Anna", "anna"], **PLICA}, "twice"),
        ("columns.csv", {"sources": ["Anna", "Benn"], **PLICA}, "no column 'Benn'"),
        ("columns.csv", {"sources": "Anna", **PLICA}, "two or more"),
        ("columns.csv", {"sources": READERS, "source_column": "Anna"}, "only one"),
        (["rows.csv", "columns.csv"], {"source_column": "Reader"}, "one file"),
        (BY_COLUMN.assign(Ben="maybe"), {"sources": READERS, **PLICA}, "labels of 'Ben'.*maybe"),
        (BY_ROW.replace("Ben", "anna"), {"source_column": "Reader", **BOTH}, "also spelt 'Anna'"),
        (BY_ROW.replace("Ben", "Anna"), {"source_column": "Reader", **BOTH}, "also on line"),
        (BY_ROW, {"source_column": "Case", **BOTH}, "cannot be the id column"),
        (LONG[LONG.finding == "ACL"].drop(columns="finding"), {"label_table": True}, "Add a column 'finding'"),
        (LONG.assign(label=LONG.label + 1), {"label_table": True}, "these are the classes 1"),
    ],
)
def test_a_layout_is_never_guessed(table, options, message):
    with pytest.raises(KneekitError, match=message):
        lab.fuse(table, **{"id_column": "Case", **options})


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(("column", "named"), [("PatientID", None), ("Who", "Who")])
def test_the_truths_patients_stay_together(is_long, column, named):
    """Each patient has two knees with the same cells, and one knee of the first patient is in the test set."""
    rng, patients = np.random.default_rng(0), {column: np.arange(40) // 2 + 100}
    truth = pd.DataFrame(TRUTH.to_numpy()[:20].repeat(2, 0), CASES, TRUTH.columns).assign(**patients)
    tables = {name: pd.DataFrame(rng.random((20, 2)).repeat(2, 0), CASES, TRUTH.columns) for name in READERS}
    if is_long:
        tables = pd.concat(tables, names=["source"]).reset_index()
        tables = tables.melt(["Case", "source"], var_name="finding", value_name="label")
        truth = truth.reset_index().melt(["Case", column], var_name="finding", value_name="truth")
    folds = pd.DataFrame({"Case": CASES, "fold": ["test", 0, *[0, 0, 1, 1] * 9, 1, 1]})
    fused = lab.fuse(tables, truth=truth, folds=folds, method="stack", patient_column=named, **BOTH)
    assert fused.fitted_on == list(CASES[2:]) and "unused-column" not in [notice.code for notice in fused.notices]
    assert fused.probabilities["ACL"][2::2] == pytest.approx(fused.probabilities["ACL"][3::2])  # one fold scored both

    def width(annotations, **settings):
        rate = lab.agree(tables, truth=annotations, **settings, **BOTH).accuracy.sources["Anna"].overall.sensitivity
        return rate.high - rate.low

    assert width(truth, patient_column=named) > 1.2 * width(truth.drop(columns=column))


def test_a_study_of_two_patients_is_refused():
    truth = TRUTH.reset_index().melt("Case", var_name="finding", value_name="truth").assign(Who=range(80))
    with pytest.raises(KneekitError, match="another 'Who'"):
        lab.agree(LONG, truth=truth, patient_column="Who", **BOTH)
    with pytest.raises(KneekitError, match="needs --truth"):
        lab.agree(LONG, patient_column="Who", **BOTH)


@pytest.mark.parametrize("command", [lab.agree, lab.compare])
def test_a_truth_whose_ids_lost_their_zeros_is_refused(command):
    with pytest.raises(KneekitError, match="dropped its zeros"):
        command(TABLES, truth=TRUTH.rename(index={"0007": "7"}), **BOTH)
