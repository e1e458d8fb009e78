"""``kneekit verify``: read every byte of a cache or a package, and name what is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from kneekit.cache.entry import read_entry
from kneekit.cache.recipe_file import RECIPE_FILE, read_stored_recipe
from kneekit.cache.store import entry_files, is_cache, open_cache
from kneekit.errors import DataError, KneekitError, ModelError, PackageError
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.packages.calibration import read_calibration
from kneekit.packages.export.checking import checked_export
from kneekit.packages.export.files import has_export
from kneekit.packages.manifest import file_problems, is_package, read_members
from kneekit.packages.runs import run_file_problems
from kneekit.progress import Progress, no_progress


@dataclass(frozen=True)
class Verification:
    kind: Literal["cache", "package"]
    checked: int
    """Studies or members."""
    problems: list[str]
    exports: int = 0
    """The members whose ONNX models are sound too."""
    notices: Sequence[Notice] = ()
    """What could be checked only in part."""


def verify(path: PathLike, *, progress: Progress = no_progress) -> Verification:
    """Check that a cache or a package is undamaged.

    Every file is compared with its checksum. A package's models, and any ONNX copies of them, must also answer a fixed
    test as they did when they were trained.

    Args:
        path: The cache or the package.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        A sentence for each thing that is wrong, in ``.problems``.

    Example:
        >>> assert not kneekit.verify("package").problems
    """
    folder = Path(path)
    if is_package(folder):
        return _verify_package(folder, progress)
    if is_cache(folder):
        return _verify_cache(folder, progress)
    raise DataError(
        f"{path}: is neither a cache nor a package with a manifest.json. Give the --out folder of `cache` or `train`."
    )


def _problem(check: Callable[[], object]) -> list[str]:
    try:
        check()
    except KneekitError as error:
        return [str(error)]
    return []


def _verify_cache(folder: Path, progress: Progress) -> Verification:
    files, problems = entry_files(folder), []
    for done, file in enumerate(files, 1):
        problems += _problem(partial(read_entry, file, verify=True))
        progress("Verifying", done, len(files))
    problems = problems or _problem(partial(open_cache, folder))
    if (folder / RECIPE_FILE).exists():
        problems += _problem(partial(read_stored_recipe, folder / RECIPE_FILE))
    return Verification("cache", len(files), problems)


def _verify_package(folder: Path, progress: Progress) -> Verification:
    if problems := _problem(partial(read_members, folder)):
        return Verification("package", 0, problems)
    from kneekit.packages.members import load_member

    members, exports, notices = read_members(folder), 0, []
    for done, member in enumerate(members, 1):
        problems += list(file_problems(folder, member)) or _problem(partial(load_member, folder, member))
        if has_export(folder, member):
            try:
                checked_export(folder, member)
                exports += 1
            except PackageError as error:
                problems.append(str(error))
            except ModelError as error:
                detail = "its export matches its checksums, but could not be run"
                notices.append(Notice(Code.NOT_EXPORTED, detail, member.name, private=str(error)))
        progress("Verifying", done, len(members))
    problems += run_file_problems(folder, members)
    problems += _problem(partial(read_calibration, folder))
    return Verification("package", len(members), problems, exports, notices)
