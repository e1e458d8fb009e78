"""No damaged, stale or foreign export is ever scored with, and `auto` chooses rightly."""

import json
import sys

import numpy as np
import onnx
import pytest
import torch

import kneekit
from kneekit.bundling.wheels import plan_wheels
from kneekit.errors import ModelError, PackageError
from kneekit.inference import runtimes, torch_runtime
from kneekit.notices import Code
from kneekit.packages.export.files import graph_path, read_export
from kneekit.packages.manifest import read_members
from tests.exports.support import rewrite_graph
from tests.support import add_model, codes, contents, flip_bit, load_package


def nudged_model(package):
    """Other weights, whose fingerprint is still within the tolerance of the member's."""
    model = load_package(package)[0].model
    with torch.no_grad():
        model.head.bias += 1e-4
    return model


def fallbacks(result):
    return [str(notice) for notice in result.tally.notices if notice.code == Code.NOT_EXPORTED]


@pytest.mark.parametrize("damage", ["flip", "truncate", "delete", "link"])
@pytest.mark.parametrize("pattern", ["*.encoder.onnx", "*.head.onnx", "*.export.json"])
def test_a_damaged_export_is_named_and_refused_and_torch_still_works(own_export, predict, tmp_path, pattern, damage):
    (path,) = own_export.glob(pattern)
    if damage == "flip":
        flip_bit(path, -9)
    elif damage == "truncate":
        path.write_bytes(path.read_bytes()[:-9])
    elif damage == "link":
        path.symlink_to(path.rename(tmp_path / "elsewhere"))
    else:
        path.unlink()
    (problem,) = kneekit.verify(own_export).problems
    assert path.name in problem and predict(own_export, runtime="torch")[0].tally.failed == 0
    with pytest.raises(PackageError, match=rf"{path.name}.*kneekit export"):
        predict(own_export)
    with pytest.raises(PackageError, match=path.name):
        kneekit.bundle(own_export, tmp_path / "bundle", skip_wheels="all")


def test_exporting_again_mends_it_and_keeps_what_was_in_the_way_as_private_as_the_weights(own_export, monkeypatch):
    traced = read_export(own_export, read_members(own_export)[0])
    monkeypatch.setattr("kneekit.packages.export.tracing.trace_member", lambda member, model: traced)  # saves seconds
    (path,), (weights,) = own_export.glob("*.head.onnx"), own_export.glob("*.safetensors")
    path.write_bytes(b"my own")
    weights.chmod(0o600)
    assert codes(kneekit.export(own_export).notices) == [Code.SET_ASIDE]
    assert path.with_name(f"{path.name}.earlier").read_bytes() == b"my own" and not kneekit.verify(own_export).problems
    assert {file.stat().st_mode & 0o777 for file in own_export.glob("*.onnx")} == {0o600}


def test_a_member_with_new_weights_is_never_scored_by_the_old_export(own_export, predict, tmp_path):
    name = read_members(own_export)[0].name
    add_model(own_export, name, nudged_model(own_export))
    result, _ = predict(own_export)
    assert result.engines == {name: "torch"} and "export of other weights" in fallbacks(result)[0]
    with pytest.raises(PackageError, match="made from other weights"):
        predict(own_export, runtime="onnx")
    assert "made from other weights" in kneekit.verify(own_export).problems[0]
    assert codes(kneekit.bundle(own_export, tmp_path / "bundle", skip_wheels="all").notices) == [Code.NOT_EXPORTED]
    assert not list((tmp_path / "bundle").rglob("*.onnx"))


def test_a_member_that_is_superseded_takes_its_export_along(own_export, corpus, cache_dir):
    fewer = kneekit.read_labels(corpus / "truth.csv").scores.iloc[:-2].reset_index()
    kneekit.train(cache_dir, own_export, labels=fewer, device="cpu")
    assert sorted(path.suffix for path in own_export.iterdir()) == [".json", ".safetensors"]


def test_an_export_that_answers_otherwise_is_refused_whatever_its_checksums(own_export, predict):
    def negate_the_weights(model):
        largest = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        largest.raw_data = (-onnx.numpy_helper.to_array(largest)).tobytes()

    rewrite_graph(own_export, read_members(own_export)[0], "encoder", negate_the_weights)
    with pytest.raises(PackageError, match="does not answer the fingerprint"):
        predict(own_export)
    assert "does not answer the fingerprint" in kneekit.verify(own_export).problems[0]


@pytest.mark.parametrize("place", ["weights", "constant", "branch", "operator", "metadata"])
def test_a_strangers_graph_cannot_reach_outside_itself(own_export, predict, tmp_path, monkeypatch, place):
    def reach_out(model):
        weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        outside = onnx.TensorProto(name=weights.name, dims=weights.dims, data_type=weights.data_type)
        outside.data_location = onnx.TensorProto.EXTERNAL
        outside.external_data.add(key="location", value="outside.bin")
        (tmp_path / "outside.bin").write_bytes(weights.raw_data)  # so that, if it were read, all would be well
        branch = onnx.helper.make_graph([], "branch", [], [], [outside])
        nodes = {
            "constant": onnx.helper.make_node("Constant", [], ["unused"], value=outside),
            "branch": onnx.helper.make_node("If", ["images"], ["unused"], then_branch=branch, else_branch=branch),
            "operator": onnx.helper.make_node("EPContext", [], ["unused"], domain="com.microsoft"),
        }
        if place == "weights":
            weights.CopyFrom(outside)
        elif place == "metadata":
            model.metadata_props.add(key="ort_config", value="{}")
        else:
            model.graph.node.append(nodes[place])

    monkeypatch.chdir(tmp_path)
    rewrite_graph(own_export, read_members(own_export)[0], "encoder", reach_out)
    with pytest.raises(PackageError, match=r"data outside itself|not standard ONNX|holds metadata"):
        predict(own_export)


def test_a_bundle_carries_a_sound_export_and_what_runs_it(exported_dir, predict, tmp_path):
    kneekit.bundle(exported_dir, tmp_path / "bundle", skip_wheels="all")
    listed = json.loads((tmp_path / "bundle" / "kneekit-bundle.json").read_text())["sha256"]
    assert sum(name.endswith(".onnx") for name in listed) == 2
    found, expected = (predict(each, runtime="onnx")[0] for each in (tmp_path / "bundle" / "package", exported_dir))
    assert found.table.scores.equals(expected.table.scores)
    for for_exports in (False, True):
        needed = plan_wheels(["3.12"], [], [], for_exports=for_exports).needed
        assert sum(name.startswith("onnx") and ";" not in name for name in needed) == 2 * for_exports


def test_members_without_an_export_are_run_by_torch_unless_onnx_is_insisted_on(own_export, predict):
    name = read_members(own_export)[0].name
    add_model(own_export, "later", nudged_model(own_export))
    result, _ = predict(own_export)
    assert result.engines == {name: "onnx", "later": "torch"} and fallbacks(result)[0].startswith("later:")
    np.testing.assert_allclose(result.table.scores, predict(own_export, runtime="torch")[0].table.scores, atol=1e-4)
    with pytest.raises(PackageError, match=r"later has no ONNX model\. Run `kneekit export"):
        predict(own_export, runtime="onnx")


def test_without_onnx_runtime_torch_stands_in_aloud(own_export, package_dir, predict, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result, _ = predict(own_export)
    assert set(result.engines.values()) == {"torch"} and "pip install 'kneekit[onnx]'" in fallbacks(result)[0]
    assert fallbacks(predict(package_dir)[0]) == []
    with pytest.raises(ModelError, match=r"kneekit\[onnx\]"):
        predict(own_export, runtime="onnx")
    before = contents(own_export)
    assert "kneekit[onnx]" in cli("export", own_export, status=1).stderr and contents(own_export) == before
    assert "could not be run" in cli("verify", own_export).stderr
    flip_bit(graph_path(own_export, read_members(own_export)[0], "head"), -9)
    cli("verify", own_export, status=1)


def test_a_gpu_is_preferred_to_an_export_if_torch_can_use_it(exported_dir, predict, monkeypatch):
    def choice(**options):
        result, _ = predict(exported_dir, **{"device": "auto"} | options)
        return result.devices, *result.engines.values()

    real = torch_runtime.TorchLoader
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch_runtime, "TorchLoader", lambda device, precision: real("cpu", precision))
    monkeypatch.setattr(runtimes.RuntimeChoice, "_devices", lambda self: ["cuda:0"])
    assert choice() == (["cuda:0"], "torch")
    assert choice(runtime="onnx") == choice(device="cpu") == (["cpu"], "onnx")
    with pytest.raises(ModelError, match="CPU only"):
        choice(runtime="onnx", device="cuda")
    monkeypatch.setattr(runtimes.RuntimeChoice, "_devices", lambda self: ["cpu"])
    assert choice() == (["cpu"], "onnx")


@pytest.mark.parametrize(("status", "count", "expected"), [(0, 2, True), (0, 0, False), (100, 0, False)])
def test_the_driver_is_asked_for_gpus_while_torch_is_not_imported(monkeypatch, tmp_path, status, count, expected):
    from kneekit.models import gpu_driver

    def count_devices(pointer):
        pointer._obj.value = count
        return 0

    driver = type("Driver", (), {"cuInit": lambda flags: status, "cuDeviceGetCount": count_devices})
    monkeypatch.setattr(gpu_driver.ctypes, "CDLL", lambda name: driver)
    monkeypatch.setattr(gpu_driver, "_AMD_DRIVER", tmp_path / "absent")
    monkeypatch.delitem(sys.modules, "torch")
    assert gpu_driver.may_have_gpu() is expected
