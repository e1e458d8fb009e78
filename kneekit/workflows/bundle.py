"""``kneekit bundle``: everything that an offline notebook needs to score with a package."""

import json
import math
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from kneekit.bundling.errors import BundleError
from kneekit.bundling.notebook import notebook_json
from kneekit.bundling.own_wheel import write_own_wheel
from kneekit.bundling.package import checked_members, copy_for_prediction
from kneekit.bundling.wheels import PYTHONS, WheelPlan, as_requirement, fetch_wheels, is_file, plan_wheels
from kneekit.errors import OutputError
from kneekit.files.atomic import PARTIAL_SUFFIX, PathLike, check_output, check_own_folder, write_text
from kneekit.files.checksums import sha256_of
from kneekit.progress import Progress, no_progress
from kneekit.version import __version__

__all__ = ["BundleResult", "bundle"]

BUNDLE_FORMAT = 1
CONTENTS, NOTEBOOK, PACKAGE, WHEELS = "kneekit-bundle.json", "score.ipynb", "package", "wheels"
TIME_BUDGET_S = 8 * 3600  # of the competition's nine hours

_STAGING = f".bundle{PARTIAL_SUFFIX}"


@dataclass(frozen=True)
class BundleResult:
    notebook: Path
    members: int
    wheels: list[str]
    """Their file names."""
    size_bytes: int


def bundle(
    package: PathLike,
    out: PathLike,
    *,
    pythons: Sequence[str] = PYTHONS,
    add_wheels: Sequence[str] = (),
    skip_wheels: Collection[str] = (),
    time_budget: float = TIME_BUDGET_S,
    progress: Progress = no_progress,
) -> BundleResult:
    """Write the package's weights, kneekit's wheel, the wheels that Kaggle's image may lack and a notebook to ``out``.

    ``add_wheels`` holds requirements or ``.whl`` files, and ``skip_wheels`` names, or ``"all"``. ``time_budget`` is the
    notebook's, in seconds. An older bundle at ``out`` is replaced only when the new one is complete.
    """
    source, folder = Path(package), Path(out)
    check_output(folder, [source], folder=True)
    check_own_folder(folder, [CONTENTS], "bundle")
    if source.resolve().is_relative_to(folder.resolve()):
        raise OutputError(f"{out}: this output holds the input {package}. Choose another folder.")
    if not 0 < time_budget < math.inf:
        raise BundleError(f"--time-budget: is {time_budget}. Give a positive number of seconds.")
    plan = plan_wheels(pythons, add_wheels, skip_wheels)
    members = checked_members(source)

    staging, existed = folder / _STAGING, folder.exists()
    shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
    try:
        (staging / WHEELS).mkdir(parents=True)
        copy_for_prediction(source, members, staging / PACKAGE)
        _write_wheels(staging, plan, progress)
        write_text(staging / NOTEBOOK, notebook_json(time_budget))
        size_bytes = sum(path.stat().st_size for path in staging.rglob("*") if path.is_file())
        # The list of contents goes first: it marks the folder as ours, and the notebook refuses what differs from it.
        for name in (CONTENTS, PACKAGE, WHEELS, NOTEBOOK):
            if (folder / name).exists() and name != CONTENTS:
                (folder / name).replace(staging / f"old-{name}")
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if not existed and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    wheels = sorted(path.name for path in (folder / WHEELS).iterdir())
    return BundleResult(folder / NOTEBOOK, len(members), wheels, size_bytes)


def _write_wheels(staging: Path, plan: WheelPlan, progress: Progress) -> None:
    """Write the wheels, and then the list of the bundle's contents."""
    for done, python in enumerate(plan.pythons):
        progress("Fetching wheels", done, len(plan.pythons))
        fetch_wheels(plan, python, staging / WHEELS)
    progress("Fetching wheels", len(plan.pythons), len(plan.pythons))
    for file in filter(is_file, plan.added):
        shutil.copyfile(file, staging / WHEELS / Path(file).name)
    own = write_own_wheel(staging / WHEELS)
    contents = {
        "format": BUNDLE_FORMAT,
        "kneekit": __version__,
        "wheel": f"{WHEELS}/{own.name}",
        "pythons": plan.pythons,
        "needed": plan.needed,
        "added": list(dict.fromkeys(map(as_requirement, plan.added))),
        "sha256": {path.relative_to(staging).as_posix(): sha256_of(path) for path in sorted(staging.glob("*/*"))},
    }
    write_text(staging / CONTENTS, json.dumps(contents, indent=1) + "\n")
