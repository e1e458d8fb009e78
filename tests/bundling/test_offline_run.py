"""A rehearsal of the scoring run: real wheels, a fresh environment, no network, and the notebook's own cells."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from wheel import wheelfile

from kneekit.bundling.wheels import FROM_IMAGE, PYTHONS
from kneekit.notices import Status
from kneekit.tables.label_files import read_labels
from kneekit.tables.sidecar import read_sidecar
from kneekit.workflows.bundle import bundle
from kneekit.workflows.predict import predict
from kneekit.workflows.synth import synthesise
from tests.bundling.notebooks import PYTHON, code_cells, make_image

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the wheels are for Linux")]

NO_SOCKETS = """import sys
def refuse(event, arguments):
    if event == "socket.getaddrinfo" or event == "socket.connect" and isinstance(arguments[1], tuple):
        raise OSError("the network is off")
sys.addaudithook(refuse)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def succeeds(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def made(package_dir, tmp_path_factory):
    if not succeeds(sys.executable, "-m", "pip", "index", "versions", "pydicom", "--retries=0", "--timeout=10"):
        pytest.skip("pip's index cannot be reached")
    out = tmp_path_factory.mktemp("input") / "knees"
    bundle(package_dir, out, pythons=[*PYTHONS, PYTHON])
    return out


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheels_are_enough_for_each_of_kaggles_pythons(made, tmp_path, python):
    needed = json.loads((made / "kneekit-bundle.json").read_text())["needed"]
    target = [f"--python-version={python}", *(f"--platform=manylinux_2_{glibc}_x86_64" for glibc in (17, 28))]
    command = [sys.executable, "-m", "pip", "--isolated", "download", "--no-index", "--find-links", made / "wheels"]
    run(*command, "--no-deps", "--dest", tmp_path, *target, *needed, "pydantic-core")
    assert len(list(tmp_path.iterdir())) == len(needed) + 1
    assert [path.name for path in made.glob("wheels/*") if path.name.startswith(("numpy", "torch"))] == []


def test_the_notebook_scores_offline_with_one_corrupt_study(made, package_dir, tmp_path):
    data = made.parent / "competition"
    synthesise(data, 1, test_studies=4, syntax="jpeg-lossless", workers=1)
    uids = read_labels(data / "sample_submission.csv").uids
    for file in (data / "test_series" / uids[1]).rglob("*.dcm"):
        file.write_bytes(file.read_bytes()[:200])

    python = make_image(tmp_path / "image", FROM_IMAGE)
    (work := tmp_path / "working").mkdir()
    fresh = {"cwd": work, "env": {"PATH": os.defpath, "KNEEKIT_INPUT": str(made.parent), "OMP_NUM_THREADS": "1"}}
    offline = ["unshare", "--map-root-user", "--net"]
    if not succeeds(*offline, "true"):
        offline = []
        site = next(python.parents[1].glob("lib/*/site-packages"))
        (site / "no_sockets.py").write_text(NO_SOCKETS)
        (site / "no_sockets.pth").write_text("import no_sockets\n")
    locate = "import importlib.util as u, sys; print(*(u.find_spec(n) and u.find_spec(n).origin for n in sys.argv[1:]))"
    assert run(python, "-c", locate, "kneekit", "imagecodecs", "pydicom", **fresh).split() == ["None"] * 3
    heavy = run(python, "-c", locate, "numpy", "torch", **fresh)

    printed = run(*offline, python, "-c", "\n".join(code_cells(made)), **fresh)

    scores = read_labels(work / "submission.csv").scores
    assert list(scores.index) == uids
    expected = predict(data, package_dir, workers=1, device="cpu").table.scores
    np.testing.assert_allclose(scores, expected, atol=1e-4, equal_nan=False)
    status = read_sidecar(work / "submission.csv").status
    assert [uid for uid in uids if status[uid] is Status.FAILED] == [uids[1]]
    assert uids[1] in printed
    assert run(python, "-c", locate, "numpy", "torch", **fresh) == heavy
    assert run(python, "-c", locate, "kneekit", **fresh).startswith(str(tmp_path / "image" / "venv"))
    # The installed copy has no source tree, and bundles all the same once it has `wheel`, which scoring never needs.
    (tmp_path / "image" / "libraries" / "wheel").symlink_to(Path(wheelfile.__file__).parent)
    run(*offline, python, "-m", "kneekit", "bundle", made / "package", "--out=again", "--skip-wheel=all", **fresh)
    (wheel,) = work.glob("again/wheels/*")
    assert wheel.read_bytes() == (made / "wheels" / wheel.name).read_bytes()
