import json
import os
import pickle
import shutil
import socket

import pytest

from kneekit.errors import PackageError
from kneekit.files.checksums import sealed_json, sha256_of
from kneekit.imaging import fingerprint, resample
from kneekit.packages import manifest
from kneekit.packages.checks import checked_members
from kneekit.packages.manifest import read_members, write_members
from kneekit.packages.runs import runs_folder
from tests.support import flip_bit, load_package


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("the network was used")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def rewrite(package, **changes):
    """Change a member as a stranger could, with the manifest's checksum made good."""
    write_members(package, [read_members(package)[0].model_copy(update=changes)])


def test_a_package_holds_no_pickle_and_everyone_may_read_it(package_dir, tmp_path):
    (tmp_path / "plain").touch()
    files = [path for path in package_dir.iterdir() if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert {path.stat().st_mode for path in files} == {(tmp_path / "plain").stat().st_mode}
    assert len(load_package(package_dir)) == 1


@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
@pytest.mark.parametrize("pattern", ["*.safetensors", "manifest.json"])
def test_verify_names_a_damaged_file_and_predict_refuses_it(own_package, corpus, cli, tmp_path, pattern, damage):
    (path,) = own_package.glob(pattern)
    if damage == "flip":
        flip_bit(path, path.read_bytes().find(b'"epoch": ') + 9 if pattern == "manifest.json" else -1)
    elif damage == "truncate":
        path.write_bytes(path.read_bytes()[:-9])
    else:
        path.unlink()
    assert path.name in cli("predict", corpus, "--package", own_package, "--out", tmp_path / "out.csv", status=1).stderr
    assert path.name in cli("verify", own_package, status=1).stderr
    assert not (tmp_path / "out.csv").exists()


def test_verify_finds_a_flipped_bit_in_any_file_of_a_package(own_package, cli):
    assert "sound (1 member)" in cli("verify", own_package).stdout
    stored = [path for path in own_package.parent.glob("package*/*") if path.is_file()]
    files = {path: path.read_bytes() for path in stored if path.suffix != ".html"}  # nothing reads a run's page back
    assert len(files) == 7
    for path, whole in files.items():
        for offset in (0, len(whole) // 3, len(whole) // 2, -5, -1):
            flip_bit(path, offset)
            assert path.name in cli("verify", own_package, status=1).stderr
            path.write_bytes(whole)


def test_a_changed_resampler_is_refused(package_dir, monkeypatch):
    real = resample.Resampler.__init__
    monkeypatch.setattr(
        resample.Resampler, "__init__", lambda self, a, b, crop_mm, *rest: real(self, a, b, crop_mm * 1.05, *rest)
    )
    monkeypatch.setattr("kneekit.packages.checks.pixel_fingerprint", fingerprint.pixel_fingerprint.__wrapped__)
    with pytest.raises(PackageError, match="trained on other pixels"):
        load_package(package_dir)


@pytest.mark.parametrize("name", ["../outside.safetensors", "/etc/hostname", "a\\b", ".work"])
def test_a_manifest_cannot_name_a_path_outside_the_package(own_package, name):
    rewrite(own_package, weights=name)
    with pytest.raises(PackageError, match="weights: String should match"):
        load_package(own_package)


@pytest.mark.parametrize("pattern", ["*.safetensors", "manifest.json", "oof.csv", "*.oof.csv.json", ".work"])
def test_a_link_cannot_lead_out_of_the_package(own_package, tmp_path, pattern):
    shutil.copytree(runs_folder(own_package), own_package, dirs_exist_ok=True)  # as format 1 has them
    (own_package / ".work").mkdir()
    (path,) = own_package.glob(pattern)
    path.symlink_to(path.rename(tmp_path / "elsewhere"))
    with pytest.raises(PackageError, match="leads out of the package"):
        load_package(own_package)


@pytest.mark.parametrize("encoder", ["hf-hub:someone/something", "local-dir:/somewhere", "test_resnet.r160_in1k"])
def test_a_recipe_cannot_make_loading_fetch_or_open_anything(own_package, encoder):
    recipe = read_members(own_package)[0].recipe
    model = recipe.model.model_copy(update={"encoder": encoder, "pretrained": True, "weights": "/no/such/file"})
    rewrite(own_package, recipe=recipe.model_copy(update={"model": model}))
    with pytest.raises(PackageError, match="does not fit its own recipe") as refusal:
        load_package(own_package)
    assert "/no/such/file" not in str(refusal.value)


def test_pickled_weights_are_never_run(own_package, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path,) = own_package.glob("*.safetensors")
    path.write_bytes(pickle.dumps(Payload()))
    rewrite(own_package, sha256=sha256_of(path))
    with pytest.raises(PackageError, match="does not fit"):
        load_package(own_package)
    assert not (tmp_path / "ran").exists()


def test_a_member_cannot_be_listed_twice(own_package):
    write_members(own_package, read_members(own_package) * 2)
    with pytest.raises(PackageError, match="lists a member twice"):
        load_package(own_package)


def test_a_newer_format_is_refused(own_package):
    (own_package / "manifest.json").write_text(json.dumps({"format": manifest.PACKAGE_FORMAT + 1}))
    with pytest.raises(PackageError, match="Upgrade kneekit"):
        load_package(own_package)


def test_a_setting_from_a_later_release_is_not_called_damage(own_package):
    stored = json.loads((own_package / "manifest.json").read_text())
    stored["members"][0]["recipe"]["train"]["novelty"] = 1
    (own_package / "manifest.json").write_text(sealed_json({"format": 1, "members": stored["members"]}))
    with pytest.raises(PackageError, match=r"train\.novelty.*upgrade kneekit"):
        load_package(own_package)


def test_a_member_counts_once_although_another_package_has_its_name(package_dir, own_package):
    rewrite(own_package, epoch=99)
    name = read_members(package_dir)[0].name
    stored = checked_members([package_dir, own_package, own_package, package_dir])
    assert [each.name for each in stored] == [name, f"{name}.2"]
