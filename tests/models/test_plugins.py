"""The user's own encoders, heads and augmentations."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import torch

import kneekit
from kneekit.bundling.errors import BundleError
from kneekit.bundling.wheels import CARRIED, FROM_IMAGE
from kneekit.errors import ModelError, PackageError, RecipeError
from kneekit.models import registry
from kneekit.models.heads.slots import SlotHead
from kneekit.models.preflight import check_model
from tests.bundling.notebooks import PYTHON, code_cells, make_image
from tests.support import KNEEKIT, MICRO, REPOSITORY, flags

EXAMPLE = REPOSITORY / "examples" / "plugin"
PARTS = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["kneekit.parts"]


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a distribution's entry points visible, as installing it would. Returns its metadata folder."""
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(name="kneekit-example-parts", version="1.0", parts=PARTS):
        folder = tmp_path / f"{name}-{version}" / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (folder / "entry_points.txt").write_text("[kneekit.parts]\n" + "".join(f"{k}={v}\n" for k, v in parts.items()))
        monkeypatch.syspath_prepend(folder.parent)
        return folder

    return install


@pytest.fixture
def train(corpus, cache_dir, tmp_path):
    def train(*overrides, recipe=None):
        options = {"recipe": recipe, "overrides": [*MICRO, "train.epochs=1", *overrides], "device": "cpu"}
        return kneekit.train(cache_dir, tmp_path / "package", labels=corpus / "truth.csv", **options).trained[0]

    return train


def test_a_plugin_is_part_of_a_members_identity_and_is_named_when_it_is_missing(install, train, cache_dir, tmp_path):
    first, package = install(), tmp_path / "package"
    member = train(recipe=EXAMPLE / "recipe.toml").member
    assert {plugin.source for plugin in member.plugins} == {"the plug-in kneekit-example-parts 1.0"}
    assert kneekit.predict(cache_dir, package, device="cpu").table.scores.notna().all(axis=None)
    assert train(recipe=EXAMPLE / "recipe.toml").already_there
    with pytest.raises(BundleError, match=r"kneekit-example-parts 1\.0.*--add-wheel"):
        kneekit.bundle(package, tmp_path / "bundle", skip_wheels="all")

    shutil.rmtree(first)
    with pytest.raises(PackageError, match=r"needs the encoder 'plain_cnn', from the plug-in kneekit-example-parts 1"):
        kneekit.predict(cache_dir, package, device="cpu")
    install(version="1.1")
    assert not train(recipe=EXAMPLE / "recipe.toml").already_there


def test_a_broken_plugin_stops_only_the_recipes_that_name_it(install, train):
    install("broken", parts={"head.mine": "no_such_module:Head", "head.other": "math:pi"})
    with pytest.raises(ModelError, match=r"'mine', from the plug-in broken 1.0, cannot be imported \(ModuleNotFound"):
        train("model.head=mine")
    with pytest.raises(ModelError, match=r"is not a subclass of kneekit\.Head"):
        train("model.head=other")
    assert train().member.plugins == []


def test_two_parts_of_one_name_are_refused(install, train):
    class Mine(SlotHead):
        pass

    class Other(SlotHead):
        pass

    kneekit.register_head("mine", Mine)
    kneekit.register_head("mine", Mine)
    for name in ("mine", "slots"):
        with pytest.raises(ModelError, match="already a head"):
            kneekit.register_head(name, Other)
    install()
    install("rival", parts={"head.worst_window": "rival:Head", "encoder.resnet18": PARTS["encoder.plain_cnn"]})
    with pytest.raises(ModelError, match=r"two heads named 'worst_window'.*rival"):
        train("model.head=worst_window")
    with pytest.raises(ModelError, match="has the name of a timm model"):
        train("model.encoder=resnet18")


def test_a_registered_head_owns_its_windows_and_an_edit_to_it_trains_again(train, cache_dir, tmp_path):
    class FirstWindow(kneekit.WindowSampler):
        def training_row(self, slots, rng):
            return slots[0][:1]

        def prediction_rows(self, slots):
            return [slots[0][:1]]

    def head_with(scale):
        class Mine(SlotHead):
            sampler = FirstWindow

            def relevance(self, tokens):
                return scale * super().relevance(tokens)

        return Mine

    kneekit.register_head("mine", head_with(1))
    name = train("model.head=mine").member.name
    receipt = kneekit.predict(cache_dir, tmp_path / "package", groups="sliding").table.sidecar.windows_read
    assert {read[name] for read in receipt.values()} == {1}
    assert FirstWindow(kneekit.load_recipe("tiny")).cost("sliding") == 64**2
    with pytest.raises(BundleError, match=r"register_head.*Install it as a plug-in"):
        kneekit.bundle(tmp_path / "package", tmp_path / "bundle", skip_wheels="all")
    kneekit.register_head("mine", head_with(2))
    assert not train("model.head=mine").already_there


def test_a_head_that_reads_padding_is_refused():
    class Unmasked(SlotHead):
        def forward(self, features, bag):
            return super().forward(features, bag)._replace(logits=bag.padded(features).mean(1)[:, :1])

    kneekit.register_head("unmasked", Unmasked)
    with pytest.raises(ModelError, match="depend on the rest of its batch"):
        check_model(kneekit.load_recipe("tiny", ["model.head=unmasked"]), ["ACL"])


def test_options_reach_their_part_and_a_slip_is_named(install):
    install()
    recipe = kneekit.load_recipe(EXAMPLE / "recipe.toml", ["model.encoder_options.widht=8"])
    with pytest.raises(ModelError, match=r"no option 'widht'\. Did you mean 'width'"):
        check_model(recipe, ["ACL"])
    assert kneekit.load_recipe(recipe, ["model.encoder=small_cnn"]).model.encoder_options == {}
    cutout = registry.find_part("augmentation", "cutout").build(recipe.augment, {"share": 0.5})
    assert cutout.apply(torch.ones(1, 1, 8, 8), torch.tensor([[0.5, 0.5]])).sum() == 64 - 16


@pytest.mark.parametrize(
    "setting", ["model.head=os.path:join", "model.head_options.file=/home/me", "augment.options.a.b=1"]
)
def test_a_recipe_holds_no_module_no_path_and_no_stray_option(setting):
    with pytest.raises(RecipeError):
        kneekit.load_recipe("tiny", [setting])


@pytest.mark.slow
def test_the_example_is_built_installed_trained_bundled_and_scored_offline(corpus, tmp_path):
    def run(*command, **options):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    pip, inputs, work = [sys.executable, "-m", "pip"], tmp_path / "input", tmp_path / "work"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, shutil.copytree(EXAMPLE, tmp_path / "source"))
    (wheel,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    without_torch = "import sys; sys.modules['torch'] = None; from kneekit.cli.main import main; main()"
    settings = ["--recipe", EXAMPLE / "recipe.toml", *flags(MICRO), "--workers", 1]
    run(sys.executable, "-c", without_torch, "cache", corpus, "--out", tmp_path / "cache", *settings)

    installed = {"env": os.environ | {"PYTHONPATH": f"{REPOSITORY}{os.pathsep}{tmp_path / 'site'}"}, "cwd": tmp_path}
    run(*KNEEKIT, "train", "cache", "--labels", corpus / "truth.csv", "--out", "package", **installed)
    run(*KNEEKIT, "predict", corpus, "--package", "package", "--out", "expected.csv", "--workers", 1, **installed)
    wheels = ["--add-wheel", wheel, "--skip-wheel", "all", "--python", PYTHON]
    run(*KNEEKIT, "bundle", "package", "--out", inputs / "bundle", *wheels, **installed)
    assert json.loads((inputs / "bundle" / "kneekit-bundle.json").read_text())["added"] == [
        "kneekit-example-parts==1.0"
    ]

    (inputs / "data").symlink_to(corpus)
    python = make_image(tmp_path / "image", [*FROM_IMAGE, *CARRIED])
    work.mkdir()
    fresh = {"PATH": os.defpath, "KNEEKIT_INPUT": str(inputs), "OMP_NUM_THREADS": "1"}
    run(python, "-c", "\n".join(code_cells(inputs / "bundle")), cwd=work, env=fresh)
    scored, expected = (
        kneekit.read_labels(path).scores for path in (work / "submission.csv", tmp_path / "expected.csv")
    )
    np.testing.assert_allclose(scored, expected, atol=1e-5, equal_nan=False)
