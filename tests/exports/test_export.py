"""Exported members answer as torch does, for every kind of part."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import kneekit
from kneekit.errors import PackageError
from kneekit.models import registry
from kneekit.models.heads.slots import SlotHead
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.packages.manifest import read_members
from tests.support import REPOSITORY, add_model, contents, run_python


def assert_runtimes_agree(predict, package, **options):
    (_, expected), (result, found) = (predict(package, runtime=runtime, **options) for runtime in ("torch", "onnx"))
    assert set(result.engines.values()) == {"onnx"} and len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.windows == theirs.windows and (ours.cells is None) == (theirs.cells is None)
        for part in ("probabilities", "attention", "embedding", *(() if theirs.cells is None else ["cells"])):
            np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part), atol=1e-4, strict=True)
    return found


def model_with(cache_dir, *overrides):
    torch.manual_seed(0)
    return KneeModel(kneekit.load_recipe(kneekit.open_cache(cache_dir).recipe, overrides))


@pytest.mark.parametrize("options", [{}, {"groups": "sliding"}, {"groups": "sliding", "average": "probabilities"}])
def test_a_trained_member_answers_alike_in_both_runtimes(exported_dir, predict, options, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr("kneekit.packages.export.scorer.PIXELS_A_PASS", 4 * 32**2)
    assert_runtimes_agree(predict, exported_dir, **options)


@pytest.mark.slow
def test_the_spatial_head_gives_its_cells_in_both_runtimes(cache_dir, predict, tmp_path, request):
    conv = torch.backends.cudnn.conv
    request.addfinalizer(lambda before=conv.fp32_precision: setattr(conv, "fp32_precision", before))
    conv.fp32_precision = "ieee"  # as a user's program may have set it
    add_model(tmp_path / "package", "spatial", model_with(cache_dir, "model.head=spatial"))
    kneekit.export(tmp_path / "package")
    assert assert_runtimes_agree(predict, tmp_path / "package", groups="sliding")[0].cells.shape[2:] == (4, 4)


@pytest.mark.slow
def test_prediction_imports_no_torch_and_reports_to_nobody(corpus, exported_dir, tmp_path):
    script = """
        import os, sys
        from kneekit.cli.main import main

        def on_import(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

        os.environ.pop("ORT_DISABLE_TELEMETRY", None)
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        sys.addaudithook(on_import)
        main(sys.argv[1:], standalone_mode=False)
        print(*{"torch", "timm", "torchvision", "onnxruntime"} & sys.modules.keys())
    """
    out = tmp_path / "out.csv"
    said = run_python(script, "predict", corpus, "--package", exported_dir, "--out", out, "--workers", 1)
    table, expected = kneekit.read_labels(out), kneekit.predict(corpus, exported_dir, runtime="torch", workers=1).table
    assert said.split() == ["onnxruntime"] and list(table.sidecar.settings["engines"].values()) == ["onnx"]
    np.testing.assert_allclose(table.scores, expected.scores, atol=1e-4)


def test_an_export_changes_no_other_file_and_holds_no_path_or_uid(exported_dir, package_dir, cache_dir):
    files = contents(exported_dir)
    assert contents(package_dir).items() < files.items() and [*exported_dir.parent.iterdir()] == [exported_dir]
    added = {name: content for name, content in files.items() if not (package_dir / name).exists()}
    assert sorted(name.partition(".")[2] for name in added) == ["encoder.onnx", "export.json", "head.onnx"]
    private = [
        REPOSITORY,
        Path(sys.prefix),
        exported_dir.parent.name,
        "site-packages",
        '.py"',
        *kneekit.open_cache(cache_dir),
    ]
    assert [text for text in private for content in added.values() if str(text).encode() in content] == []


def test_exporting_again_keeps_a_sound_export_and_says_why_it_is_in_fp32(own_export, cli):
    before = {path: path.stat().st_mtime_ns for path in own_export.iterdir()}
    assert "fp32. INT8 would not be faster" in cli("export", own_export).stderr
    assert {path: path.stat().st_mtime_ns for path in own_export.iterdir()} == before


@pytest.mark.slow
def test_parts_of_ones_own_are_exported_where_they_can_be_and_are_then_not_needed(
    cache_dir, predict, tmp_path, monkeypatch
):
    class FirstWindow(kneekit.AllWindows):
        def prediction_rows(self, slots):
            return [slots[0][:1]]

    class OwnWindows(SlotHead):
        sampler = FirstWindow

    class Branching(SlotHead):
        def relevance(self, tokens):
            return super().relevance(tokens) * (50 if tokens.shape[1] > 4 else 1)

    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(REPOSITORY / "examples" / "plugin")
    from kneekit_example_parts import PlainCnn, WorstWindow

    kneekit.register_encoder("plain", PlainCnn)
    good, bad = tmp_path / "good", tmp_path / "bad"
    for name, head in {"worst": WorstWindow, "own_windows": OwnWindows, "branching": Branching}.items():
        kneekit.register_head(name, head)
        model = model_with(cache_dir, "model.encoder=plain", f"model.head={name}")
        add_model(bad if name == "branching" else good, name, model)
    with pytest.raises(PackageError, match=r"no member can be exported.*branching"):
        kneekit.export(bad)
    result = kneekit.export(good)
    (notice,) = result.notices
    assert [member.name for member in result.members] == ["worst"] and not list(bad.glob("*.onnx"))
    assert (notice.code, notice.where) == (Code.NOT_EXPORTED, "own_windows") and "chooses the windows" in str(notice)

    add_model(tmp_path / "alone", "worst", model_with(cache_dir, "model.encoder=plain", "model.head=worst"))
    for file in (*good.glob("worst.*.onnx"), good / "worst.export.json"):
        shutil.copy(file, tmp_path / "alone")
    assert_runtimes_agree(predict, tmp_path / "alone")
    registry._registered.clear()
    assert predict(tmp_path / "alone")[0].table.scores.notna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("head", registry.part_names("head"))
def test_every_built_in_head_can_be_exported(cache_dir, predict, tmp_path, head):
    add_model(tmp_path / "package", head, model_with(cache_dir, f"model.head={head}"))
    kneekit.export(tmp_path / "package")
    assert_runtimes_agree(predict, tmp_path / "package", groups="sliding")


@pytest.mark.slow
def test_a_package_of_the_first_release_is_exported_and_gives_its_stored_answer(tmp_path, cli):
    stored = REPOSITORY / "fixtures" / "stored" / "v1"
    package = Path(shutil.copytree(stored / "package", tmp_path / "package"))
    cli("export", package)
    result = kneekit.predict(stored / "cache", package, runtime="onnx")
    np.testing.assert_allclose(result.table.scores, kneekit.read_labels(stored / "predictions.csv").scores, atol=1e-4)
    assert contents(stored / "package").items() < contents(package).items()
    assert len(read_members(package)) == 2 and "sound (2 members, 2 exported)" in cli("verify", package).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "head"),
    [("test_resnet", "spatial"), ("test_efficientnet", "windows"), ("facebook/dinov2-small", "spatial")],
)
def test_timm_encoders_answer_alike_in_both_runtimes(corpus, tmp_path, encoder, head):
    overrides = [f"model.encoder={encoder}", f"model.head={head}", "model.window=3", "image.size=70"]
    add_model(tmp_path / "package", "timm", KneeModel(kneekit.load_recipe("tiny", overrides)))
    kneekit.export(tmp_path / "package")

    def predict(package, **options):
        seen = []
        options |= {"workers": 1, "device": "cpu", "on_study": lambda _, own: seen.extend(own.values())}
        return kneekit.predict(corpus, package, **options), seen

    assert_runtimes_agree(predict, tmp_path / "package")
