"""A table's marks survive a spreadsheet, and a score that the user changed is a label."""

import json

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.errors import OutputError
from kneekit.files.outputs import check_output
from kneekit.notices import Code
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar
from tests.support import codes

UIDS = list("abcd")
SAVES = {
    "rounded": lambda frame, path: frame.round(2).to_csv(path, index=False),
    "german": lambda frame, path: frame.iloc[::-1, ::-1].to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "a row gone": lambda frame, path: frame[:3].assign(Note="seen").to_csv(path, index=False),
    "a cell changed": lambda frame, path: frame.assign(ACL=[0.5, *frame.ACL[1:]]).to_csv(path, index=False),
}


@pytest.fixture
def predictions(tmp_path):
    sidecar = Sidecar(made_by="predict", values="ranks", holds_predictions=True, in_sample=["a"], unscored=["b"])
    scores = findings_frame(UIDS, np.random.default_rng(0).random((4, 12)))
    save_labels(tmp_path / "p.csv", LabelTable(scores, sidecar=sidecar))
    return tmp_path / "p.csv"


@pytest.fixture
def labels(tmp_path):
    """Study a is silent, b absent, c uncertain and d present, for every finding."""
    columns = ([0.14, 0.04, 0.55, 0.9575], [0.05, 0.85, 0.4, 0.9], ["silent", "absent", "uncertain", "present"])
    frames = (findings_frame(UIDS, np.repeat(column, 12)) for column in columns)
    save_labels(tmp_path / "l.csv", LabelTable(*frames, Sidecar(made_by="labels", values="probabilities")))
    return tmp_path / "l.csv"


@pytest.mark.parametrize("name", ["p.csv", "p - Copy.csv"])
@pytest.mark.parametrize("save", SAVES)
def test_marks_survive_saving_under_any_name(predictions, save, name):
    SAVES[save](pd.read_csv(predictions), predictions.with_name(name))
    table = kneekit.read_labels(predictions.with_name(name))
    assert (table.in_sample, table.failed, table.sidecar.values) == (["a"], ["b"], "ranks")
    assert table.without_fillers().loc["b"].isna().all()


def test_marks_follow_a_workbook_but_not_another_models_table(predictions, tmp_path):
    frame = pd.read_csv(predictions)
    frame.to_excel(tmp_path / "p.xlsx", index=False)
    assert codes(kneekit.read_labels(tmp_path / "p.xlsx").notices) == [Code.COPIED_TABLE]
    (frame.set_index("StudyInstanceUID") ** 2).to_csv(tmp_path / "other.csv")
    assert kneekit.read_labels(tmp_path / "other.csv").sidecar is None


def test_an_edited_cell_is_a_label_and_its_neighbours_are_not(labels):
    frame = pd.read_csv(labels, index_col=0)
    frame["ACL"], frame.loc["a", "MCL"] = [1, 0.9, 0, 0.9575], 0
    frame.loc["a", ["Effusion", "Effusion__conf"]] = 0.8, 0.5
    frame.to_csv(labels)
    table = kneekit.read_labels(labels)
    assert list(table.confidence.ACL) == [1, 1, 1, 0.9]
    assert list(table.states.ACL) == ["present", "present", "absent", "present"]
    assert table.confidence.loc["a", ["MCL", "Effusion", "Fracture"]].tolist() == [1, 0.5, 0.05]
    assert table.opinions().loc["a"].dropna().to_dict() == {"ACL": 1, "MCL": 0, "Effusion": 0.8}


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounding_is_no_edit(labels, decimals):
    pd.read_csv(labels).round(decimals).to_csv(labels, index=False)
    assert not kneekit.read_labels(labels).edited.any(axis=None)


def test_a_silent_cell_set_to_a_class_counts_without_a_sidecar(labels):
    frame = pd.read_csv(labels)
    frame.loc[0, ["ACL", "MCL"]] = 1, 0
    assert kneekit.read_labels(frame).opinions().loc["a"].dropna().to_dict() == {"ACL": 1, "MCL": 0}
    frame.loc[0, list(kneekit.FINDINGS)] = 0  # another reader's way to write silence
    assert kneekit.read_labels(frame).opinions().loc["a"].isna().all()


def test_a_table_saved_from_python_keeps_its_marks_and_is_the_users_own(predictions, tmp_path):
    kneekit.write_labels(tmp_path / "mine.csv", kneekit.read_labels(predictions))
    kneekit.write_labels(predictions, kneekit.read_labels(predictions).scores / 2)
    for path in (tmp_path / "mine.csv", predictions):
        assert kneekit.read_labels(path).in_sample == ["a"]
        with pytest.raises(OutputError, match="would be lost"):
            check_output(path, [])


def test_format_1_marks_its_fillers_and_unread_reports_by_status_and_notice(predictions, labels, tmp_path):
    old = {
        predictions: {"made_by": "predict", "holds_predictions": True, "status": {"c": "failed"}},
        labels: {"made_by": "labels", "notices": [{"code": "empty-report", "detail": "", "where": "c"}]},
    }
    for path, content in old.items():
        path.with_suffix(".csv.json").write_text(json.dumps({"format": 1, **content}))
        assert list(kneekit.read_labels(path).without_fillers().dropna().index) == ["a", "b", "d"]
