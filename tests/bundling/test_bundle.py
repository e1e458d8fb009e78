"""What a bundle holds, and what the command refuses. Nothing here uses the network."""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from kneekit.bundling import own_wheel
from kneekit.bundling.errors import BundleError
from kneekit.bundling.own_wheel import write_own_wheel
from kneekit.bundling.wheels import CARRIED, plan_wheels
from kneekit.errors import OutputError, PackageError
from kneekit.packages.manifest import read_members, write_members
from kneekit.version import __version__
from kneekit.workflows.bundle import bundle
from kneekit.workflows.predict import predict
from kneekit.workflows.verify import verify
from tests.bundling.notebooks import PYTHON, code_cells, make_image
from tests.support import REPOSITORY, codes
from tests.synth.folders import copied_before_each_rename

OWN_WHEEL = f"kneekit-{__version__}-py3-none-any.whl"
OFFLINE = ("--skip-wheel", "all")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copy_into(folder, file):
    return Path(shutil.copy(file, folder))


@pytest.fixture(scope="module")
def made(package_dir, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundle") / "bundle"
    bundle(package_dir, out, skip_wheels=["all"], time_budget=1234)
    return out


@pytest.fixture(autouse=True)
def own_wheel_packed_once(made, monkeypatch):
    """Packing is most of a bundle's cost. The same code gives the same bytes, which a test below checks."""
    wheel = made / "wheels" / OWN_WHEEL
    monkeypatch.setattr("kneekit.workflows.bundle.write_own_wheel", lambda folder: copy_into(folder, wheel))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """pip sees only a folder, and this adds an empty wheel to it."""
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))

    def add(name, version, *requires, tag="py3-none-any"):
        path = folder / f"{name}-{version}-{tag}.whl"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        with zipfile.ZipFile(path, "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {item}" for item in requires)]))
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        return path

    return add


def test_a_bundle_holds_only_what_prediction_needs_and_predicts_the_same(made, package_dir, corpus):
    (member,) = read_members(package_dir)
    listed = {"package/manifest.json", f"package/{member.weights}", f"wheels/{OWN_WHEEL}"}
    assert set(files_in(made)) == {
        "kneekit-bundle.json",
        "score.ipynb",
        "dataset-metadata.json",
        "kernel-metadata.json",
        *listed,
    }
    assert set(json.loads((made / "kneekit-bundle.json").read_text())["sha256"]) == listed
    assert verify(made / "package").problems == []
    before, after = (predict(corpus, folder, workers=1, device="cpu") for folder in (package_dir, made / "package"))
    assert after.table.scores.equals(before.table.scores)
    assert read_members(made / "package")[0].trained_on == member.trained_on


def test_no_path_and_no_uid_goes_with_it(own_package, corpus, tmp_path, index):
    (member,) = read_members(own_package)
    model = member.recipe.model.model_copy(update={"weights": "/home/alice/dino.safetensors"})
    recipe = member.recipe.model_copy(update={"name": "C:\\Users\\alice\\mine", "model": model})
    objective = {"sources": ["/home/alice/labels.csv"]}
    (own_package / member.weights).rename(own_package / "alice.safetensors")
    changes = {"name": "CUsersalicemine-fold0", "weights": "alice.safetensors", "recipe": recipe}
    write_members(own_package, [member.model_copy(update={**changes, "objective": objective})])
    (own_package / ".work").mkdir(exist_ok=True)
    (own_package / ".work" / "fold1.checkpoint.safetensors").write_text("alice")

    bundle(own_package, tmp_path / "out", skip_wheels=["all"], add_wheels=[str(index("extra", "1.0"))])
    files = files_in(tmp_path / "out")
    with zipfile.ZipFile(tmp_path / "out" / "wheels" / OWN_WHEEL) as wheel:
        files |= {name: wheel.read(name) for name in wheel.namelist()}
    uids = [folder.name for folder in corpus.glob("*_series/*")]
    private = [r"(?<![a-z])alice|Usersalice", *map(re.escape, [*uids, str(tmp_path), f"{REPOSITORY}/"])]
    pattern = re.compile("|".join(private).encode())
    assert [name for name, content in files.items() if pattern.search(name.encode() + b" " + content)] == []
    assert verify(tmp_path / "out" / "package").problems == []


def test_a_package_of_the_first_release_loses_its_uids_and_the_users_own_names(tmp_path):
    stored = REPOSITORY / "fixtures" / "stored" / "v1"
    package = shutil.copytree(stored / "package", tmp_path / "package")
    members = read_members(package)
    for member in members:
        train = member.recipe.train.model_copy(update={"group_by": "Ward of Dr Quokka"})
        member.recipe = member.recipe.model_copy(update={"name": "quokka_trial", "train": train})
        member.name = member.name.replace("tiny", "quokka_trial")
        (package / member.weights).chmod(0o600)
    write_members(package, members)
    uids = [path.name.removesuffix(".study.safetensors") for path in stored.glob("cache/*.safetensors")]
    planted = re.compile("|".join(["quokka", *map(re.escape, uids)]).encode(), re.IGNORECASE)
    assert planted.search((package / "oof.csv").read_bytes())

    bundle(package, tmp_path / "out", skip_wheels="all")
    files = files_in(tmp_path / "out")
    assert [name for name, content in files.items() if planted.search(name.encode() + content)] == []
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out/package/*.safetensors")] == [0o600] * 2


def test_the_wheel_matches_its_record_and_has_the_package_data(made):
    with zipfile.ZipFile(made / "wheels" / OWN_WHEEL) as wheel:
        record = list(csv.reader(wheel.read(f"kneekit-{__version__}.dist-info/RECORD").decode().splitlines()))
        assert [name for name, *_ in record] == wheel.namelist()
        for name, digest, size in record[:-1]:
            content = wheel.read(name)
            assert base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=") == hashlib.sha256(content).digest()
            assert int(size) == len(content)
        assert {"kneekit/recipes/tiny.toml", "kneekit/bundling/cells.txt", "lab/cli/main.py"} <= set(wheel.namelist())
        assert [name for name in wheel.namelist() if re.search(r"\.pyc$|\.pth$|direct_url", name)] == []


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="needs a git checkout")
def test_the_wheel_has_all_the_tracked_data_files(made):
    listed = subprocess.run(["git", "ls-files", "kneekit", "lab"], cwd=REPOSITORY, capture_output=True, text=True)
    data = {name for name in listed.stdout.split() if not name.endswith(".py")}
    with zipfile.ZipFile(made / "wheels" / OWN_WHEEL) as wheel:
        assert data and data - set(wheel.namelist()) == set()


def test_what_lies_about_in_a_checkout_stays_out_of_the_wheel(tmp_path, monkeypatch):
    strays = ["lab/train.csv", "lab/uids.txt", "kneekit/try.ipynb", "kneekit/testing/golden/en.toml", "lab/.venv/a.py"]
    for name in ["kneekit/__init__.py", *strays]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Complete tear of the ACL.")
    monkeypatch.setattr(own_wheel, "_ROOT", tmp_path)
    with zipfile.ZipFile(write_own_wheel(tmp_path)) as wheel:
        assert [name for name in wheel.namelist() if ".dist-info/" not in name] == ["kneekit/__init__.py"]


def test_an_installed_kneekit_packs_the_same_wheel_with_no_source_tree(tmp_path):
    original, site = write_own_wheel(tmp_path), tmp_path / "site"
    with zipfile.ZipFile(original) as wheel:
        wheel.extractall(site)
    (site / "lab" / "another_packages_module.py").touch()
    (site / f"kneekit-{__version__}.dist-info" / "direct_url.json").write_text('{"url": "git+file:///home/alice"}')
    script = (
        "import sys, pathlib, kneekit.bundling.own_wheel as w; print(w.__file__); w.write_own_wheel(pathlib.Path())"
    )
    environment = {**os.environ, "PYTHONPATH": str(site)}
    (work := tmp_path / "work").mkdir()
    done = subprocess.run([sys.executable, "-c", script], cwd=work, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith(str(site)), done.stderr
    assert (work / OWN_WHEEL).read_bytes() == original.read_bytes()


def test_the_floors_are_the_projects_own():
    needed = plan_wheels(["3.12"], [], ["XXHash"]).needed
    assert "pydicom>=3.0.2" in needed
    assert [item.partition(">=")[0] for item in needed] == [name for name in CARRIED if name != "xxhash"]


@pytest.mark.slow
def test_wheels_suit_each_python_and_the_images_numpy(package_dir, tmp_path, index):
    linux = "manylinux_2_27_x86_64"
    for version in ("2.0.2", "2.1.3", "2.5.0"):
        index("numpy", version)
    wanted = [
        index("imagecodecs", "2030.1", "numpy>=2.0", tag=f"cp312-cp312-{linux}"),
        index("imagecodecs", "2030.2", "numpy>=2.1", tag=f"cp313-cp313-{linux}"),
        index("timm", "9.0", "torch"),
    ]
    index("imagecodecs", "2030.3", "numpy>=2.5", tag=f"cp312-abi3-{linux}")
    index("imagecodecs", "2030.4", tag="cp312-abi3-win_amd64")
    index("kneekit", "99")
    index("torch", "99")
    result = bundle(package_dir, tmp_path / "out", add_wheels=["timm>=2"], skip_wheels=set(CARRIED) - {"imagecodecs"})
    assert result.wheels == sorted([OWN_WHEEL, *(path.name for path in wanted)])
    assert json.loads((tmp_path / "out" / "kneekit-bundle.json").read_text())["added"] == ["timm>=2"]


@pytest.mark.slow
def test_a_failed_download_leaves_the_older_bundle_and_a_good_one_replaces_it(cli, made, package_dir, tmp_path, index):
    out = shutil.copytree(made, tmp_path / "out")
    (out / "dataset-metadata.json").write_text("mine")
    bundle(package_dir, out, skip_wheels="all", add_wheels=index("old", "1"), pythons="3.12")
    before = files_in(out)
    assert "pip cannot get the wheels for Python 3.12" in cli("bundle", package_dir, "--out", out, status=1).stderr
    assert files_in(out) == before
    assert "1 member and 1 wheel," in cli("bundle", package_dir, "--out", out, *OFFLINE).stderr
    assert set(files_in(out)) == set(files_in(made)) and (out / "dataset-metadata.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--python", "3.9"], "is not a version"),
        (["--skip-wheel", "pydicomm"], "Did you mean 'pydicom'"),
        (["--add-wheel", "Torch==2.10"], "never replaced"),
        (["--add-wheel", "kneekit"], "the running kneekit"),
        (["--add-wheel", "missing-1-py3-none-any.whl"], "is missing"),
        (["--add-wheel=--pre"], "is not understood"),
        (["--add-wheel", "x @ file:///home/alice/x"], "is not understood"),
        (["--time-budget", "inf"], "positive number"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_is_written(cli, package_dir, tmp_path, index, arguments, message):
    assert message in cli("bundle", package_dir, "--out", tmp_path / "out", *arguments, status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("tags", "installable"),
    [
        (["py2.py3-none-any"], True),
        (["cp39-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64"], True),
        (["cp312-cp312-linux_x86_64", "cp313-cp313-linux_x86_64"], True),
        (["cp312-cp312-linux_x86_64"], False),
        (["cp313-abi3-linux_x86_64"], False),
        (["cp312-cp312-linux_x86_64", "cp313-cp313t-linux_x86_64"], False),
        (["py3-none-macosx_11_0_x86_64", "py3-none-musllinux_1_2_x86_64", "py3-none-manylinux2014_aarch64"], False),
    ],
)
def test_a_wheel_file_must_suit_every_python_of_the_notebook(index, tags, installable):
    files = [str(index("extra", "1.0", tag=tag)) for tag in tags]
    if installable:
        assert plan_wheels(["3.12", "3.13"], files, []).added == files
    else:
        with pytest.raises(BundleError, match="is not built for Python"):
            plan_wheels(["3.12", "3.13"], files, [])


def test_two_versions_of_one_wheel_are_refused(index):
    with pytest.raises(BundleError, match="Keep one"):
        plan_wheels(["3.12"], [str(index("extra", version)) for version in "12"], [])


def test_a_package_that_this_kneekit_cannot_load_is_refused(cli, own_package, tmp_path):
    (member,) = read_members(own_package)
    fingerprint = [value + 1 for value in member.model_fingerprint]
    write_members(own_package, [member.model_copy(update={"model_fingerprint": fingerprint})])
    assert "fingerprint" in cli("bundle", own_package, "--out", tmp_path / "out", *OFFLINE, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_weights_that_change_after_their_check_are_refused(own_package, tmp_path):
    def retrain(*_):
        next(own_package.glob("*.safetensors")).write_bytes(b"newer")

    with pytest.raises(PackageError, match="changed while it was copied"):
        bundle(own_package, tmp_path / "out", skip_wheels="all", progress=retrain)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name",
    [
        "package/fold1.safetensors",
        "package/.work/all.checkpoint",
        "package/.notes",
        "wheels/mine.whl",
        f"wheels/{OWN_WHEEL}",
        "package/manifest.json",
    ],
)
def test_what_was_added_or_changed_in_a_bundles_folders_is_not_lost(cli, made, package_dir, tmp_path, name):
    out = shutil.copytree(made, tmp_path / "out")
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    before = files_in(out)
    assert name in cli("bundle", package_dir, "--out", out, *OFFLINE, status=1).stderr
    assert files_in(out) == before


def test_what_is_added_while_wheels_are_fetched_is_not_lost(made, package_dir, tmp_path):
    out = shutil.copytree(made, tmp_path / "out")
    with pytest.raises(OutputError, match=r"mine\.whl"):
        bundle(package_dir, out, skip_wheels="all", progress=lambda *_: (out / "wheels/mine.whl").write_text("mine"))
    assert files_in(out) == {**files_in(made), "wheels/mine.whl": b"mine"}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("score.ipynb", "= 1234", "= 99"),
        ("kneekit-bundle.json", '"needed": []', '"needed": ["x"]'),
    ],
)
def test_an_edited_notebook_or_list_is_moved_aside(cli, made, package_dir, tmp_path, name, old, new):
    out = shutil.copytree(made, tmp_path / "out")
    edited = (out / name).read_text().replace(old, new)
    (out / name).write_text(edited)
    command = ("bundle", package_dir, "--out", out, *OFFLINE, "--time-budget", 1234)
    assert f"{name}.earlier" in cli(*command).stderr
    assert "earlier" not in cli(*command).stderr
    assert files_in(out) == {**files_in(made), f"{name}.earlier": edited.encode()}


def test_a_bundle_of_the_first_release_is_replaced_and_its_notebook_kept(made, package_dir, tmp_path):
    out = shutil.copytree(made, tmp_path / "out")
    contents = json.loads((out / "kneekit-bundle.json").read_text())
    del contents["editable_sha256"], contents["seal"]
    (out / "kneekit-bundle.json").write_text(json.dumps(contents))
    assert codes(bundle(package_dir, out, skip_wheels="all").notices) == ["set-aside"] * 2
    assert set(files_in(out)) == {*files_in(made), "score.ipynb.earlier", "kneekit-bundle.json.earlier"}


def test_a_bundle_cut_short_has_no_notebook_and_the_next_run_finishes(made, package_dir, tmp_path, index, monkeypatch):
    settings = {"skip_wheels": "all", "add_wheels": index("extra", "1")}
    bundle(package_dir, tmp_path / "new", **settings)
    whole = [files_in(made), files_in(tmp_path / "new")]
    out = shutil.copytree(made, tmp_path / "out")
    with copied_before_each_rename(out, tmp_path / "states", monkeypatch) as states:
        bundle(package_dir, out, **settings)
    assert len(states) == 7
    for state in states:
        seen = {name: content for name, content in files_in(state).items() if not name.startswith(".")}
        assert seen in whole or "score.ipynb" not in seen
        bundle(package_dir, state, **settings)
        assert files_in(state) == whole[1]


def test_damaged_weights_are_refused(cli, own_package, tmp_path):
    next(own_package.glob("*.safetensors")).write_bytes(b"damaged")
    result = cli("bundle", own_package, "--out", tmp_path / "out", *OFFLINE, status=1)
    assert "does not match its checksum" in result.stderr and not (tmp_path / "out").exists()


def test_no_input_and_no_other_folder_is_overwritten(cli, made, own_package, tmp_path):
    (tmp_path / "mine" / "wheels").mkdir(parents=True)
    for package, out, message in [
        (own_package, own_package, "is the input"),
        (own_package, own_package / "bundle", "lies inside"),
        (own_package, tmp_path / "mine", "is not a bundle"),
        (made / "package", made, "holds the input"),
    ]:
        assert message in cli("bundle", package, "--out", out, *OFFLINE, status=1).stderr


@pytest.fixture
def inputs(made, tmp_path, monkeypatch):
    """Inputs nested as Kaggle nests them, and a working folder with an older submission."""
    root = tmp_path / "input"
    shutil.copytree(made, root / "datasets" / "me" / "knees" / "bundle")
    (root / "competitions" / "knee" / "test_series" / "study" / "test_series").mkdir(parents=True)
    shutil.copytree(made, root / "datasets" / "me" / "knees" / "bundle" / ".left-by-a-kill")
    monkeypatch.setenv("KNEEKIT_INPUT", str(root))
    monkeypatch.chdir(tmp_path)
    for name in ("submission.csv", "submission.csv.json"):
        Path(name).write_text("stale")
    return root


def test_the_notebook_finds_its_inputs_without_entering_the_images(made, inputs):
    names = {}
    exec(code_cells(made)[0], names)
    assert (names["BUNDLE"], names["DATA"]) == (inputs / "datasets/me/knees/bundle", inputs / "competitions/knee")
    assert names["TIME_BUDGET_S"] == 1234
    assert not list(Path().glob("submission*"))
    assert [path.read_text() for path in Path().glob("earlier-*/submission*")] == ["stale"] * 2


def test_the_notebook_refuses_two_bundles_and_a_damaged_one(made, inputs):
    shutil.copytree(made, inputs / "older")
    with pytest.raises(RuntimeError, match="exactly one input"):
        exec(code_cells(made)[0], {})
    shutil.rmtree(inputs / "datasets")
    (inputs / "older" / "wheels" / OWN_WHEEL).write_bytes(b"half an upload")
    with pytest.raises(RuntimeError, match=f"{OWN_WHEEL} is missing or damaged"):
        exec(code_cells(made)[0], {})


def test_the_notebook_refuses_a_bundle_of_another_format(made, inputs):
    (inputs / "datasets/me/knees/bundle/kneekit-bundle.json").write_text('{"format": 2}')
    with pytest.raises(RuntimeError, match="the bundle's own"):
        exec(code_cells(made)[0], {})


@pytest.mark.slow
def test_an_added_wheel_replaces_the_images_even_at_the_same_version(package_dir, tmp_path, index, monkeypatch):
    def build(code):
        with zipfile.ZipFile(path := index("extra", "1.0"), "a") as wheel:
            wheel.writestr("extra.py", code)
            wheel.writestr("extra-1.0.dist-info/RECORD", "extra.py,,\n")
        return path

    python = make_image(tmp_path / "image", [])
    subprocess.run([python, "-m", "pip", "install", "--quiet", build("print('theirs')")], check=True)
    out = tmp_path / "input" / "bundle"
    bundle(package_dir, out, skip_wheels="all", add_wheels=build("print('mine')"), pythons=PYTHON)
    (tmp_path / "input" / "data" / "test_series").mkdir(parents=True)
    monkeypatch.setenv("KNEEKIT_INPUT", str(tmp_path / "input"))
    script = "\n".join([*code_cells(out)[:2], "run('extra')"])
    done = subprocess.run([python, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("mine\n"), done.stdout + done.stderr


def test_the_bundle_has_what_kaggles_own_tool_asks_for(package_dir, cli, tmp_path):
    command = ("bundle", package_dir, "--out", tmp_path / "b", "--skip-wheel", "all", "--competition", "knees")
    assert "is not a name on Kaggle" in cli(*command, "--kaggle-user", "a/b", status=1).stderr
    assert "--dir-mode zip" in cli(*command, "--kaggle-user", "ada").stderr
    dataset, kernel = (json.loads((tmp_path / "b" / f"{n}-metadata.json").read_text()) for n in ("dataset", "kernel"))
    assert (dataset["id"], len(dataset["licenses"])) == ("ada/kneekit-bundle", 1) and 6 <= len(dataset["title"]) <= 50
    assert (kernel["dataset_sources"], kernel["competition_sources"]) == ([dataset["id"]], ["knees"])
    assert (kernel["machine_shape"], kernel["enable_internet"], kernel["is_private"]) == ("NvidiaTeslaT4", False, True)
    assert (tmp_path / "b" / kernel["code_file"]).is_file() and kernel["id"] == f"ada/{kernel['title']}"
