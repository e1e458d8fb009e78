"""Findings that are not the twelve, from the label table to the predictions."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

import kneekit
from kneekit.errors import TrainingError
from kneekit.models.hotspots import Hotspot
from kneekit.models.study_prediction import StudyPrediction
from kneekit.packages.manifest import read_members
from kneekit.plots.attention import attention_by_slot
from kneekit.plots.figures import png_bytes
from kneekit.plots.heat_maps import TableScores, heat_maps
from kneekit.plots.results import roc_charts
from tests.support import load_package, rows_of

UID = "StudyInstanceUID"
OWN = ["PCL", "ACL", r"cyst $\nope{$"]


@pytest.fixture(scope="module")
def own_labels(corpus):
    truth = pd.read_csv(corpus / "truth.csv")
    return pd.DataFrame({UID: truth[UID], **dict(zip(OWN, (truth.Effusion, truth.ACL, truth["Baker's"]), strict=True))})


@pytest.fixture(scope="module")
def own_findings_package(cache_dir, own_labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "package"
    kneekit.train(cache_dir, folder, labels=own_labels, findings=OWN, device="cpu")
    return folder


def test_the_package_its_out_of_fold_table_and_predict_have_exactly_those(own_findings_package, corpus, cli, tmp_path):
    assert read_members(own_findings_package)[0].findings == tuple(OWN)
    assert list(rows_of(f"{own_findings_package}.runs/oof.csv")[0]) == [UID, *OWN]
    uid = rows_of(corpus / "test.csv")[0][UID]
    out = tmp_path / "out.csv"
    cli("predict", corpus, "--package", own_findings_package, "--out", out, "--explain", uid, "--workers", 1)
    assert list(rows_of(out)[0]) == [UID, *OWN]
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_other_findings_join_a_package_only_by_replacing_its_members(own_package, cache_dir, own_labels):
    options = {"labels": own_labels, "findings": OWN, "device": "cpu", "fold": 1}
    with pytest.raises(TrainingError, match="--replace"):
        kneekit.train(cache_dir, own_package, on_epoch=lambda *_: pytest.fail("it trained"), **options)
    assert kneekit.train(cache_dir, own_package, replace=True, **options).members_in_package == 1
    assert kneekit.verify(own_package).problems == []


@pytest.mark.slow
def test_members_with_the_findings_in_another_order_are_combined_by_name(cache_dir, own_labels, tmp_path):
    for out, fold, findings in [("both", 0, OWN), ("both", 1, OWN[::-1]), ("a", 0, OWN), ("b", 1, OWN[::-1])]:
        kneekit.train(cache_dir, tmp_path / out, labels=own_labels, findings=findings, fold=fold, device="cpu")
    both, a, b = (kneekit.predict(cache_dir, tmp_path / out, device="cpu").table.scores for out in ("both", "a", "b"))
    pd.testing.assert_frame_equal(both, (a + b[OWN]) / 2)
    assert kneekit.read_labels(tmp_path / "both.runs" / "oof.csv").findings == tuple(OWN)


@pytest.mark.slow
def test_fine_tuning_keeps_what_the_findings_have_in_common(package_dir, cache_dir, own_labels, tmp_path):
    still = {"overrides": ["train.head_rate=1e-9", "train.encoder_rate=0"], "fold": "none", "device": "cpu"}
    kneekit.train(cache_dir, tmp_path / "child", labels=own_labels, findings=OWN, init=package_dir, **still)
    parent, child = (load_package(folder)[0].model for folder in (package_dir, tmp_path / "child"))
    torch.testing.assert_close(list(child.encoder.parameters()), list(parent.encoder.parameters()))
    torch.testing.assert_close(child.head.identity, parent.head.identity)
    torch.testing.assert_close(child.head.readout[1], parent.head.readout[0])
    assert not torch.allclose(child.head.readout[0], parent.head.readout[0])

    result = kneekit.train(cache_dir, tmp_path / "next", labels=own_labels, init=tmp_path / "child", **still)
    assert result.trained[0].member.findings == tuple(OWN)


@pytest.mark.parametrize("findings", [["PCL"], ["PCL", "Effusion"]])
def test_a_study_table_alone_teaches_a_finding_that_the_rules_lack(corpus, cache_dir, own_labels, tmp_path, findings):
    studies = pd.read_csv(corpus / "train.csv")[[UID, "Report"]].merge(own_labels[[UID, "PCL"]])
    result = kneekit.train(cache_dir, tmp_path, studies=studies, findings=findings, overrides=["train.folds=2"])
    member = result.trained[0].member
    assert (member.findings, member.unlearned) == (tuple(findings), [])
    assert member.holdout_auc is not None


@pytest.mark.parametrize("count", [1, 7])
def test_the_figures_draw_any_number_of_findings(cache_dir, count):
    findings = tuple(rf"$\nope{{{number}$" for number in range(count))
    prediction = StudyPrediction(findings, np.full(count, 0.5), [("A", 0)], np.ones((count, 1), np.float32))
    scores = pd.DataFrame(np.eye(8)[:, :count], columns=findings)
    cache, spot = kneekit.open_cache(cache_dir), Hotspot("AX_FLUID_FS", 0, 3, 4, 0.5, np.ones((32, 32), np.float32))
    study, hotspots = next(iter(cache.values())), dict.fromkeys(findings, (spot,))
    slices = heat_maps(study, cache.settings, prediction, hotspots, "$one", TableScores([0.5] * count))
    assert [chart.title for chart in roc_charts(scores, scores)] == list(findings)
    assert all(png_bytes(figure) for figure in (slices, attention_by_slot([prediction], ["A"])))


@pytest.mark.parametrize("name", ["SAG_FLUID_NOFS", "SAGITTAL_PROTON_DENSITY_WITHOUT_FAT_SUPP"])
def test_the_captions_of_neighbouring_heat_maps_stay_apart(cache_dir, name):
    cache = kneekit.open_cache(cache_dir)
    settings = cache.settings.model_copy(update={"slots": (cache.settings.slots[0].model_copy(update={"name": name}),)})
    study = replace(next(iter(cache.values())), pixels={name: np.zeros((24, 32, 32), np.uint8)})
    prediction = StudyPrediction(("A", "B"), np.full(2, 0.5), [(name, 0)], np.ones((2, 1), np.float32))
    hotspots = dict.fromkeys("AB", [Hotspot(name, 20, 3, 4, 0.33, np.ones((32, 32), np.float32))] * 3)
    figure = heat_maps(study, settings, prediction, hotspots, "one", TableScores([0.5] * 2))
    figure.draw_without_rendering()
    boxes = [axes.title.get_window_extent() for axes in figure.axes]
    assert min(right.x0 - left.x1 for left, right in pairwise(boxes)) > 15
