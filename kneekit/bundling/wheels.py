"""The wheels that prediction needs and Kaggle's image may lack, fetched by pip with the user's own configuration."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from kneekit.bundling.errors import BundleError
from kneekit.bundling.own_wheel import own_distribution
from kneekit.errors import did_you_mean
from kneekit.progress import Progress

PYTHONS = ("3.12", "3.13")
SKIP_ALL = "all"

FROM_IMAGE = (
    "filelock",
    "huggingface-hub",
    "numpy",
    "opencv-python-headless",
    "pandas",
    "timm",
    "torch",
    "torchvision",
)
"""What prediction imports, and the image is trusted to have. They are large, tied to its GPU, or torch's own."""
CARRIED = (
    "click",
    "imagecodecs",
    "joblib",
    "lazy-loader",
    "nibabel",
    "psutil",
    "pydantic",
    "pydicom",
    "safetensors",
    "webencodings",
    "xxhash",
)
"""The rest of what it imports. The image lacks imagecodecs and has an older pydicom; the others are cheap insurance."""
CARRIED_FOR_EXPORTS = ("onnx", "onnxruntime")
"""With these, a notebook that has no GPU runs the package's ONNX models."""

_NEVER_CARRIED = ("kneekit", "numpy", "torch", "torchvision")
# Wheels are chosen to suit the oldest numpy that an image can have, since the notebook never replaces it.
_OLDEST_NUMPY = {"3.11": "2.0", "3.12": "2.0", "3.13": "2.1", "3.14": "2.3"}
_PLATFORMS = (*(f"manylinux_2_{glibc}_x86_64" for glibc in range(28, 16, -1)), "manylinux2014_x86_64")
_OLDER_PLATFORMS = (
    *(f"manylinux_2_{glibc}_x86_64" for glibc in (12, 5)),
    *(f"{name}_x86_64" for name in ("manylinux2010", "manylinux1", "linux")),
)


@dataclass(frozen=True)
class WheelPlan:
    pythons: tuple[str, ...]
    needed: list[str]
    """Requirements. The notebook installs one, with its dependencies, only if the image does not meet it."""
    added: list[str]
    """The user's requirements and wheel files, which go without their dependencies."""


def plan_wheels(
    pythons: Sequence[str], add: Sequence[str], skip: Collection[str], *, for_exports: bool = False
) -> WheelPlan:
    """Check the user's choices before anything is fetched."""
    if not pythons:
        raise BundleError(f"--python: names no version. Name one or more of {', '.join(_OLDEST_NUMPY)}.")
    for python in pythons:
        if python not in _OLDEST_NUMPY:
            raise BundleError(f"--python {python}: is not a version to bundle for. Name {', '.join(_OLDEST_NUMPY)}.")
    skipped = {str(canonicalize_name(name)) for name in skip}
    known = (*CARRIED, *CARRIED_FOR_EXPORTS)
    if unknown := skipped - {*known, SKIP_ALL}:
        name = min(unknown)
        raise BundleError(
            f"--skip-wheel {name}: is not one of {', '.join(known)} or '{SKIP_ALL}'.{did_you_mean(name, known)}"
        )
    replaced: dict[str, list[str]] = {}
    for item in add:
        replaced.setdefault(_added_name(item), []).append(item)
    for items in replaced.values():
        _check_installable(items, pythons)
    required = map(Requirement, own_distribution().requires or ())
    floors: dict[str, str] = {
        canonicalize_name(each.name): f"{each.name}{each.specifier}"
        for each in required
        if each.marker is None or each.marker.evaluate({"extra": "onnx"})
    }
    wanted = known if for_exports else CARRIED
    names = [] if SKIP_ALL in skipped else [name for name in wanted if name not in {*skipped, *replaced}]
    return WheelPlan(tuple(dict.fromkeys(pythons)), [floors.get(name, name) for name in names], list(add))


def gather_wheels(plan: WheelPlan, folder: Path, progress: Progress) -> None:
    """Put the plan's wheels into the new ``folder``."""
    folder.mkdir()
    progress("Fetching wheels", 0, len(plan.pythons))
    for done, python in enumerate(plan.pythons, 1):
        _fetch(plan, python, folder)
        progress("Fetching wheels", done, len(plan.pythons))
    for file in filter(_is_file, plan.added):
        shutil.copyfile(file, folder / Path(file).name)


def _fetch(plan: WheelPlan, python: str, folder: Path) -> None:
    if plan.needed:
        _download([*plan.needed, f"numpy=={_OLDEST_NUMPY[python]}.*"], python, folder)
        for wheel in folder.glob("numpy-*.whl"):
            wheel.unlink()
    if by_name := [item for item in plan.added if not _is_file(item)]:
        _download(["--no-deps", *by_name], python, folder)


def _is_file(item: str) -> bool:
    return item.endswith(".whl")


def as_requirement(item: str) -> str:
    """What the notebook asks pip for. A file's path stays out of the bundle."""
    return "{}=={}".format(*parse_wheel_filename(Path(item).name)[:2]) if _is_file(item) else item


def _added_name(item: str) -> str:
    try:
        requirement = Requirement(as_requirement(item))
    except (InvalidWheelFilename, InvalidRequirement):
        requirement = None
    if _is_file(item) and not (requirement and zipfile.is_zipfile(item)):
        raise BundleError(f"--add-wheel {item}: is missing, or is not a wheel under its original name. Check the path.")
    if requirement is None or requirement.url or requirement.extras or requirement.marker:
        raise BundleError(f"--add-wheel {item}: is not understood. Give a .whl file, or a name as in timm>=1.0.30.")
    name = canonicalize_name(requirement.name)
    if name in _NEVER_CARRIED:
        owner = (
            "the bundle already carries the running kneekit"
            if name == "kneekit"
            else f"Kaggle's own {name} is never replaced"
        )
        raise BundleError(f"--add-wheel {item}: is refused, as {owner}. Leave it out.")
    return name


def _check_installable(items: Sequence[str], pythons: Sequence[str]) -> None:
    """pip judges what it fetches. A file of the same library that it could not install would show only on Kaggle."""
    if not (files := [item for item in items if _is_file(item)]):
        return
    if len(set(map(as_requirement, items))) > 1:
        raise BundleError(f"--add-wheel {' and '.join(items)}: ask for one library in different ways. Keep one.")
    for python in pythons:
        if not any(_suits(file, python) for file in files):
            raise BundleError(
                f"--add-wheel {files[0]}: is not built for Python {python} on Linux x86_64. "
                "Add a build that is, or name other versions with --python."
            )


def _suits(file: str, python: str) -> bool:
    """Whether pip could install the wheel on Kaggle's Linux, by the tags in its name."""
    version, platforms = tuple(map(int, python.split("."))), (*_PLATFORMS, *_OLDER_PLATFORMS)
    interpreter = f"cp{python.replace('.', '')}"
    installable = {*cpython_tags(version, [interpreter], platforms), *compatible_tags(version, interpreter, platforms)}
    return not installable.isdisjoint(parse_wheel_filename(Path(file).name)[3])


def _download(arguments: Sequence[str], python: str, folder: Path) -> None:
    command = [*_pip(), "download", "--quiet", "--no-input", "--disable-pip-version-check", "--dest", str(folder)]
    command += ["--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    command += [*(f"--platform={platform}" for platform in _PLATFORMS), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise BundleError(
            f"pip cannot get the wheels for Python {python} ({reason.removeprefix('ERROR: ')[:300]}). "
            "Check the network, pip's configuration and any --add-wheel, or leave that wheel out with --skip-wheel."
        )


def _pip() -> list[str]:
    """Environments made by uv have no pip, but Python's own copy runs straight from its wheel."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    for wheel in Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"):
        return [sys.executable, str(wheel / "pip")]
    raise BundleError(
        f"{sys.executable}: has no pip to fetch wheels with. Install it, or pass --skip-wheel {SKIP_ALL}."
    )
