"""Ids that lost their zeros, and the advice on label cells that are no scores."""

import re

import pandas as pd
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.tables.leading_zeros import refuse_lost_zeros


@pytest.mark.parametrize(
    ("sources", "said"),
    [
        ([["0960", "1000"], ["960", "1000"]], "b: the study 960 is 0960 in a.*1 id in all"),
        ([["00"], ["5"], ["0"]], "c: the study 0 is 00 in a"),
        ([["1", "01", "02"], ["1", "002"]], "a: the study 02 is 002 in b"),
    ],
)
def test_ids_that_differ_only_in_zeros_are_refused(sources, said):
    with pytest.raises(TableError, match=said):
        refuse_lost_zeros(*zip("abc", sources, strict=False))


@pytest.mark.parametrize(
    "sources", [[["1"], ["01"], ["1", "01"]], [["10", "A1"], ["1", "0A1"]], [["007"], ["007"], []]]
)
def test_other_ids_are_joined_as_they_are(sources):
    assert refuse_lost_zeros(*zip("abc", sources, strict=False)) is None


def read(cells, **options):
    frame = pd.DataFrame({"StudyInstanceUID": list("abcdefghijkl"[: len(cells)]), "Plica": cells})
    return kneekit.read_labels(frame, findings=["Plica"], **options).scores["Plica"].tolist()


@pytest.mark.parametrize(
    "cells", [["yes", "?", "no"], ["1", "0", "-"], list(map(str, range(12))), ["1", "Jane Roe was not seen"]]
)
def test_what_is_no_grade_is_to_be_left_blank(cells):
    with pytest.raises(TableError, match=r"leave the cell blank\.$") as refusal:
        read(cells)
    assert "--grades" not in str(refusal.value) and "Roe" not in str(refusal.value)


@pytest.mark.parametrize(
    ("cells", "pairs", "scores"),
    [
        (["0", "2.0", "1"], "0=0,1=0,2=1", [0, 1, 0]),
        (["4", "1", "3"], "1=0,3=1,4=1", [1, 0, 1]),
        (["None", "Mild", "yes"], "none=0,yes=1,mild=SCORE", [0, 0.5, 1]),
        (["0", "1", "9", "-1"], "-1=SCORE,0=0,1=1,9=SCORE", [0, 1, 0.5, 0.5]),
    ],
)
def test_the_suggested_grades_read_the_column(cells, pairs, scores):
    with pytest.raises(TableError) as refusal:
        read(cells)
    (suggested,) = re.findall(r'--grades "(.*?)"', str(refusal.value))
    assert suggested == f"Plica:{pairs}"
    assert read(cells, grades=[suggested.replace("SCORE", "0.5")]) == scores
