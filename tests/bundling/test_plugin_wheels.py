"""A bundle carries the plug-in's code that was trained, or says why it would fail on Kaggle."""

import importlib
import sys
import zipfile

import pytest
from safetensors.torch import save_file

import kneekit
from kneekit.bundling.errors import BundleError
from kneekit.bundling.plugins import require_same_code
from kneekit.errors import PackageError
from kneekit.models import registry
from kneekit.models.network import KneeModel
from kneekit.notices import Code
from kneekit.packages.manifest import read_members, write_members
from tests.support import MICRO, add_model, codes

ENCODER = """import kneekit
from knee_parts.nets import network

class Mine(kneekit.Encoder):
    def __init__(self, spec):
        super().__init__(spec, network(spec.channels), features=4)
"""
NETWORK = """from torch import nn

def network(channels):
    net = nn.Sequential(nn.Conv2d(channels, 4, 3), nn.AdaptiveMaxPool2d(1), nn.Flatten())
    return net
"""
EDITED = NETWORK.replace("MaxPool", "AvgPool")
NETS, ENTRY_POINTS = "knee_parts/nets.py", "knee_parts-1.0.dist-info/entry_points.txt"
FILES = {
    "knee_parts/__init__.py": "from knee_parts import _version\n" + ENCODER,
    "knee_parts/_version.py": "commit = None",
    "knee_parts/script.py": "print(1)",
    NETS: NETWORK,
    "knee_parts-1.0.dist-info/METADATA": "Name: knee-parts\nVersion: 1.0\n",
    ENTRY_POINTS: "[kneekit.parts]\nencoder.mine = knee_parts:Mine\n",
}
PLUGIN = registry.Plugin(kind="encoder", name="mine", distribution="knee-parts", version="1.0")


def forget_the_modules():
    for name in [name for name in sys.modules if name.startswith("knee_parts")]:
        del sys.modules[name]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install the plug-in with these changes to its files, as a new process would find it."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(changes=None):
        for name, text in (FILES | (changes or {})).items():
            (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / name).write_text(text)
        forget_the_modules()
        monkeypatch.syspath_prepend(tmp_path / "site")
        return importlib.import_module("knee_parts")

    yield install
    forget_the_modules()


def wheel_in(folder, changes=None):
    """A file that is changed to None is left out."""
    path = folder / "knee_parts-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            "knee_parts-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        for name, text in (FILES | (changes or {})).items():
            if text is not None:
                wheel.writestr(name, text)
    return path


def package_in(folder, plugin=PLUGIN):
    package, model = folder / "package", KneeModel(kneekit.load_recipe("tiny", [*MICRO, "model.encoder=mine"]))
    add_model(package, "member", model)
    write_members(package, [member.model_copy(update={"plugins": [plugin]}) for member in read_members(package)])
    return package


def bundle(package, *wheels):
    return kneekit.bundle(package, package.parent / "bundle", add_wheels=wheels, skip_wheels="all", pythons="3.12")


def test_a_wheel_from_before_an_edit_is_refused_until_it_is_rebuilt(install, tmp_path):
    install({NETS: EDITED})
    package = package_in(tmp_path)
    with pytest.raises(BundleError, match=r"knee_parts/nets\.py differs.*Rebuild the wheel"):
        bundle(package, wheel_in(tmp_path))
    assert not (tmp_path / "bundle").exists()
    assert bundle(package, wheel_in(tmp_path, {NETS: EDITED})).notices == []

    install()
    with pytest.raises(PackageError, match=r"its fingerprint.*code from the plug-in knee-parts 1\.0 may have changed"):
        kneekit.load_model(package)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({NETS: None}, "lacks the module knee_parts.nets"),
        ({NETS: "def ("}, "nets.py differs"),
        ({"knee_parts/__init__.py": None}, r"lacks the module knee_parts\)"),
        ({ENTRY_POINTS: None}, "lacks the entry point encoder.mine"),
        ({ENTRY_POINTS: FILES[ENTRY_POINTS].replace("Mine", "Old")}, "lacks the entry point encoder.mine"),
    ],
)
def test_a_wheel_that_lacks_what_the_installed_plugin_has_is_refused(install, tmp_path, changes, said):
    install()
    wheel_in(tmp_path, changes)
    with pytest.raises(BundleError, match=said):
        require_same_code(tmp_path, [PLUGIN])


def test_a_wheel_may_differ_in_what_does_not_change_the_model(install, tmp_path):
    install()
    for changes in (
        {NETS: "# A comment.\r\n" + NETWORK.replace("\n", "\r\n")},
        {"knee_parts/_version.py": "commit = 'abc'", "knee_parts/script.py": "print(2)", "tests/support.py": "x = 1"},
        {NETS: None, "knee_parts/nets.cpython-312-x86_64-linux-gnu.so": "compiled"},
        {NETS: None, f"knee_parts-1.0.data/purelib/{NETS}": NETWORK},
    ):
        wheel_in(tmp_path, changes)
        assert require_same_code(tmp_path, [PLUGIN]) is None


def test_an_encoder_that_always_loads_a_file_is_noticed_and_told_the_rule(install, tmp_path):
    file = tmp_path / "mine.safetensors"
    save_file(install().network(3).state_dict(), file)
    loads = f"from safetensors.torch import load_file; net.load_state_dict(load_file({str(file)!r})); return net"
    careless = {NETS: NETWORK.replace("return net", loads)}
    install(careless)
    package = package_in(tmp_path)
    assert Code.OWN_WEIGHTS in codes(bundle(package, wheel_in(tmp_path, careless)).notices)

    file.unlink()
    with pytest.raises(PackageError, match=r"FileNotFoundError.*only if spec\.pretrained is true") as refusal:
        kneekit.load_model(package)
    assert "its options" not in str(refusal.value) and "library versions" not in str(refusal.value)
    install()
    assert bundle(package, wheel_in(tmp_path)).notices == []


def test_a_registered_encoder_is_sent_to_be_installed_and_then_needs_no_new_training(install, tmp_path):
    kneekit.register_encoder("mine", install({ENTRY_POINTS: ""}).Mine)
    package = package_in(tmp_path, registry.Plugin(kind="encoder", name="mine"))
    registry._registered.clear()
    with pytest.raises(BundleError, match=r"Install it as a plug-in with the entry point encoder\.mine"):
        bundle(package)
    install()
    assert bundle(package, wheel_in(tmp_path)).members == 1
