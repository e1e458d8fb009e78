"""A small study of one's own: sagittal NIfTI files, numbered cases with leading zeros, and one finding."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

import kneekit
import lab
from kneekit.errors import DataError, TableError
from kneekit.models.heads import Head
from kneekit.models.registry import find_part, part_names
from kneekit.notices import Code
from kneekit.plots import figures
from kneekit.recipe import load_recipe
from kneekit.scoring.methods import SOLVED_HEADS
from kneekit.tables.sidecar import Sidecar
from tests.support import MICRO, codes, contents
from tests.volumes.support import PD_FS, write_knee

CASES = [f"{number:04d}" for number in range(980, 1076)]
SETTINGS = {"recipe": "tiny", "overrides": [*MICRO, "image.centre=knee"], "workers": 1}
OWN = {"findings": ["Plica"], "id_column": "Case"}
LABELS = pd.DataFrame({"Case": CASES, "Plica": [int(case) % 2 for case in CASES]})
WITHOUT_ZEROS = LABELS.astype({"Case": int})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for case in CASES:
        write_knee(folder / "nii" / f"Roe_{case}.nii", int(case), spot=int(case) % 2)
    volumes = pd.DataFrame({"StudyInstanceUID": CASES, "path": [f"nii/Roe_{case}.nii" for case in CASES], **PD_FS})
    volumes.to_csv(folder / "volumes.csv", index=False)
    volumes.head(3).to_csv(folder / "three.csv", index=False)
    volumes.head(3).astype({"StudyInstanceUID": int}).to_csv(folder / "resaved.csv", index=False)
    kneekit.build_cache(folder / "volumes.csv", folder / "cache", **SETTINGS)
    kneekit.split(folder / "cache", folder / "folds.csv", labels=LABELS, test=0.1, folds=2, **OWN)
    given = {"labels": LABELS, "folds": folder / "folds.csv", "overrides": ["train.epochs=1"]}
    kneekit.train(folder / "cache", folder / "package", fold="all", device="cpu", **given, **OWN)
    kneekit.predict(folder / "three.csv", folder / "package", folder / "scores.csv", workers=1)
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


JOINS = {
    "train": lambda: kneekit.train("cache", "other", labels=WITHOUT_ZEROS, **OWN),
    "train --studies": lambda: kneekit.train("cache", "other", labels=LABELS, studies=WITHOUT_ZEROS, **OWN),
    "train --folds": lambda: kneekit.train("cache", "other", labels=LABELS, folds=pd.read_csv("folds.csv"), **OWN),
    "split": lambda: kneekit.split("cache", labels=WITHOUT_ZEROS, **OWN),
    "split --keep": lambda: kneekit.split("cache", labels=LABELS, keep=pd.read_csv("folds.csv"), **OWN),
    "evaluate": lambda: kneekit.evaluate("package", WITHOUT_ZEROS, **OWN),
    "evaluate --against": lambda: kneekit.evaluate("package", LABELS, against=WITHOUT_ZEROS, **OWN),
    "evaluate --folds": lambda: kneekit.evaluate(LABELS, LABELS, folds=pd.read_csv("folds.csv"), **OWN),
    "calibrate": lambda: kneekit.calibrate("package", WITHOUT_ZEROS, **OWN),
    "blend": lambda: kneekit.blend([LABELS, WITHOUT_ZEROS], **OWN),
    "review": lambda: kneekit.review(WITHOUT_ZEROS, "package", **OWN),
    "review --cache": lambda: kneekit.review(WITHOUT_ZEROS, out="page.html", blind=True, cache="cache", **OWN),
    "review --studies": lambda: kneekit.review(LABELS, "package", studies=WITHOUT_ZEROS.assign(Report="A."), **OWN),
    "lab fuse": lambda: lab.fuse([LABELS, LABELS.copy(), WITHOUT_ZEROS], **OWN),
    "lab compare": lambda: lab.compare([LABELS, LABELS.assign(Plica=0.5)], WITHOUT_ZEROS, **OWN),
    "results": lambda: kneekit.results("scores.csv", data="resaved.csv"),
    "cache": lambda: kneekit.build_cache("resaved.csv", "cache", workers=1),
    "predict --update": lambda: kneekit.predict("resaved.csv", "package", "scores.csv", update=True, workers=1),
}


@pytest.mark.parametrize("command", JOINS)
def test_ids_that_lost_their_zeros_are_refused(command):
    with pytest.raises(TableError, match=r"the study (9\d\d) is 0\1 in .*dropped its zeros.*Restore them"):
        JOINS[command]()


@pytest.mark.parametrize("options", [{}, {"update": True}, {"combine": "rank"}])
def test_a_picture_shows_the_score_in_the_table(options, tmp_path, monkeypatch):
    for name in ("package", "package.runs"):
        shutil.copytree(name, tmp_path / name)
    kneekit.calibrate(tmp_path / "package", LABELS, **OWN)
    drawn = []
    monkeypatch.setattr(figures, "save_figure", lambda figure, _: drawn.append(figure) or [])
    kneekit.predict("three.csv", tmp_path / "package", tmp_path / "p.csv", explain=["0981"], workers=1, **options)
    score, (figure,) = kneekit.read_labels(tmp_path / "p.csv").scores.at["0981", "Plica"], drawn
    assert figure.subfigs[0].get_suptitle() == f"Plica: {'rank ' * ('combine' in options)}{score:.3f}"
    assert "from 2 models. The heat maps are of only one, tiny-fold0" in figure.get_suptitle()


def test_a_notice_about_a_stack_names_its_study_on_screen(cli, tmp_path):
    pd.read_csv("three.csv", dtype=str).assign(plane="axial").to_csv("axial.csv", index=False)
    tally = kneekit.build_cache("axial.csv", tmp_path / "cache", **SETTINGS).tally
    conflicts = [notice for notice in tally.notices if notice.code == Code.GEOMETRY_CONFLICT]
    assert [str(notice)[-15:] for notice in conflicts] == [f"(in study {case})" for case in CASES[:3]]
    assert "(in study 0980)" in cli("cache", "axial.csv", "--out", tmp_path / "cache", "--workers", 1).stderr
    assert not any(b"in study" in content or b"Roe" in content for content in contents(tmp_path / "cache").values())


def test_a_folder_of_volumes_is_told_to_list_them():
    with pytest.raises(DataError, match=r"96 NIfTI or \.npy files\. Such files need a volume list"):
        kneekit.build_cache("nii", "other", workers=1)


def test_id_column_is_offered_only_where_it_exists(cli):
    pd.DataFrame({"Case": CASES, "path": "a.nii", "Plica": 1}).to_csv("cases.csv", index=False)
    said = cli("cache", "cases.csv", "--out", "other", status=1).stderr
    assert "Rename your column" in said and "--id-column" not in said
    assert "--id-column" in cli("evaluate", "package", "--truth", "cases.csv", status=1).stderr


def test_the_methods_describe_the_run():
    predicted = kneekit.predict("cache", "package").table
    for table in ("package", predicted):
        methods = kneekit.evaluate(table, LABELS, **OWN).methods
        assert "Training used up to 1 series of each study (sagittal)." in methods and "coronal" not in methods
        assert "The whole encoder learned" in methods and "ridge" not in methods


def test_the_methods_of_a_probe_that_counted_no_slots():
    members = {"one": load_recipe("probe").model_dump(mode="json")}
    table = replace(kneekit.read_labels(LABELS, **OWN), sidecar=Sidecar(made_by="train", settings={"members": members}))
    methods = kneekit.evaluate(table, LABELS, **OWN).methods
    assert "The encoder was frozen" in methods and "first fitted by ridge regression" in methods
    assert "The settings allowed up to 6 series" in methods and "1e-05" not in methods


def test_the_methods_know_every_head_that_is_solved():
    heads = {name: find_part("head", name).cls for name in part_names("head")}
    own = {name: head for name, head in heads.items() if head.__module__.startswith("kneekit.")}
    assert {name for name, head in own.items() if head.solve is not Head.solve} == SOLVED_HEADS.keys()


def test_nobody_is_told_to_score_locked_or_trained_studies(folder):
    result = kneekit.evaluate("package", LABELS, **OWN)
    assert result.left_out == {"In the locked test set": pd.read_csv("folds.csv")["fold"].eq("test").sum()}
    assert set(codes(result.notices)) == {Code.TEST_SET}
    one_fold = kneekit.evaluate(min(folder.glob("package.runs/*.oof.csv")), LABELS, **OWN)
    assert set(codes(one_fold.notices)) == {Code.TEST_SET, Code.IN_SAMPLE}


def test_results_call_an_id_no_accession_number(tmp_path):
    kneekit.results("scores.csv", tmp_path / "results.html", data="three.csv")
    page = (tmp_path / "results.html").read_text()
    assert "<th>Study ID</th>" in page and "<td>0980</td>" in page and "Accession" not in page
