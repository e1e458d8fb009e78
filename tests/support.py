"""What several test modules share, apart from fixtures."""

import csv
import hashlib
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import kneekit
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.packages.manifest import Member, is_package, read_members, uid_hash, write_members
from kneekit.tables.labels import findings_frame

REPOSITORY = Path(__file__).parents[1]
KNEEKIT = [sys.executable, "-m", "kneekit"]

MICRO = ["image.size=32", "image.slices=5", "model.window=3", "model.hidden=16", "train.epochs=2", "train.batch_size=8"]
"""On top of the tiny recipe: a run takes a fraction of a second."""


def flags(overrides):
    return [part for override in overrides for part in ("--set", override)]


def slow_but_the_first(*cases):
    """Cases for ``parametrize``: the first is in the quick suite, and the others are marked slow."""
    values = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*own, marks=[pytest.mark.slow] if place else []) for place, own in enumerate(values)]


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_scores(path, scores):
    """``scores`` maps a UID to one value for all findings, or to twelve."""
    cells = {uid: np.broadcast_to(np.array(values, dtype=object), len(FINDINGS)) for uid, values in scores.items()}
    return write_rows(path, [{STUDY_UID: uid, **dict(zip(FINDINGS, own, strict=True))} for uid, own in cells.items()])


def batches_from(cache_dir, corpus, overrides, processes, count=None):
    """Batches of the first ``count`` cached studies, with the planted truth as their labels."""
    from kneekit.training.batches import Batches
    from kneekit.training.targets import make_targets

    cache = kneekit.open_cache(cache_dir)
    recipe, uids = kneekit.load_recipe(cache.recipe, overrides), list(cache)[:count]
    targets = make_targets(uids, [kneekit.read_labels(corpus / "truth.csv")], findings_frame([], []), recipe.train)
    return Batches(cache, uids, targets, recipe, processes)


def add_model(package, name, model, trained_on=()):
    """List a model in a package as it is, untrained, in place of any member of that name."""
    from kneekit.packages.fingerprint import fingerprints
    from kneekit.packages.members import tensors_to_bytes

    weights, answers = tensors_to_bytes(model.state_dict()), fingerprints(model)
    package.mkdir(exist_ok=True)
    (package / f"{name}.safetensors").write_bytes(weights)
    member = Member(
        name=name,
        weights=f"{name}.safetensors",
        sha256=hashlib.sha256(weights).hexdigest(),
        recipe=model.recipe,
        findings=model.findings,
        model_fingerprint=answers.model,
        head_fingerprint=answers.head,
        pixel_fingerprint=pixel_fingerprint(model.recipe.image),
        fold=None,
        epoch=1,
        holdout_auc=None,
        trained_on=list(map(uid_hash, trained_on)),
    )
    others = [other for other in read_members(package) if other.name != name] if is_package(package) else []
    write_members(package, [*others, member])
    return member


def load_package(package):
    """Every member with its model, checked and on the CPU."""
    from kneekit.packages.members import load_member

    return [load_member(package, member) for member in read_members(package)]


def codes(notices):
    return [notice.code for notice in notices]


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob(pattern)) if path.is_file()}


def run_kneekit(*arguments, **options):
    return subprocess.run([*KNEEKIT, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def run_python(script, *arguments):
    """What a script prints in a new process, which has imported nothing yet."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        assert process is None or process.poll() is None, "the process ended first"
        time.sleep(0.005)
