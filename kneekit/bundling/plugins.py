"""A bundle must carry the very plug-ins that its members were checked with. Any other would fail only on Kaggle."""

import ast
import sys
import zipfile
from collections.abc import Collection, Iterable, Iterator
from importlib.metadata import EntryPoint, PathDistribution, entry_points
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from kneekit.bundling.errors import BundleError
from kneekit.bundling.wheels import WheelPlan, as_requirement
from kneekit.errors import some_of
from kneekit.models.registry import ENTRY_POINT_GROUP, Plugin

_MODULE_SUFFIXES = (".py", ".pyc", ".so")
_WRITTEN_BY_THE_BUILD = ("_version.py", "version.py")  # by setuptools-scm, versioneer and their like


def refuse_registered(plugins: Iterable[Plugin]) -> None:
    """Refuse a part that only a call in Python provides. One that has been installed since is a plug-in now."""
    for plugin in plugins:
        if not plugin.distribution and _entry_name(plugin) not in entry_points(group=ENTRY_POINT_GROUP).names:
            raise BundleError(
                f"{_needs(plugin)}, which the notebook cannot make. Install it as a plug-in with the entry point "
                f"{_entry_name(plugin)}, as docs/how-to/your-model.md shows, and pass its wheel with --add-wheel. "
                "You need not train again."
            )


def require_plugins(plan: WheelPlan, plugins: Iterable[Plugin]) -> None:
    """Refuse a plan that lacks the installed version of one of these."""
    added = [Requirement(as_requirement(item)) for item in plan.added]
    for plugin in plugins:
        own = [each for each in added if canonicalize_name(each.name) == canonicalize_name(plugin.distribution)]
        if not any(each.specifier.contains(plugin.version, prereleases=True) for each in own):
            raise BundleError(f"{_needs(plugin)}. Pass the wheel of that version with --add-wheel.")


def require_same_code(folder: Path, plugins: Iterable[Plugin]) -> None:
    """Refuse a plug-in's wheel in ``folder`` whose code is not the installed one's, whatever its version says.

    The members must have been loaded, since only the modules that Python has imported are compared. So a wheel's tests
    and scripts may differ, and so may its comments, its line ends and what is compiled for another platform.
    """
    wheels = sorted(folder.glob("*.whl"))
    for plugin in plugins:
        (entry,) = entry_points(group=ENTRY_POINT_GROUP, name=_entry_name(plugin))
        for wheel in wheels:
            if parse_wheel_filename(wheel.name)[0] != canonicalize_name(plugin.distribution):
                continue
            if differences := list(_differences(wheel, entry, wheels)):
                raise BundleError(
                    f"--add-wheel {wheel.name}: has other code than {plugin.source} that is installed "
                    f"({some_of(differences)}), so the notebook would not run the model that was trained. Rebuild the "
                    "wheel with `pip wheel --no-deps FOLDER`, and bundle again. If the wheel is the newer of the two, "
                    "install it first."
                )


def _needs(plugin: Plugin) -> str:
    return f"The package needs the {plugin.kind} '{plugin.name}', from {plugin.source}"


def _entry_name(plugin: Plugin) -> str:
    return f"{plugin.kind}.{plugin.name}"


def _differences(path: Path, entry: EntryPoint, all_wheels: Collection[Path]) -> Iterator[str]:
    carried = _module_files(path)
    elsewhere = {module for wheel in all_wheels for module in _module_files(wheel)}
    with zipfile.ZipFile(path) as wheel:
        metadata = (
            PathDistribution(each) for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")
        )
        declared = {(each.name, each.module, each.attr) for own in metadata for each in _parts_of(own)}
        if (entry.name, entry.module, entry.attr) not in declared:
            yield f"it lacks the entry point {entry.name} = {entry.value}"
        for module, file in _imported_beside(entry.module).items():
            if module in carried:
                is_source = carried[module].endswith(".py") and file.name not in _WRITTEN_BY_THE_BUILD
                if is_source and not _same_code(wheel.read(carried[module]), file.read_bytes()):
                    yield f"{carried[module]} differs"
            elif module not in elsewhere and (module == entry.module or module.rpartition(".")[0] in carried):
                yield f"it lacks the module {module}"


def _parts_of(distribution: PathDistribution) -> Iterable[EntryPoint]:
    return distribution.entry_points.select(group=ENTRY_POINT_GROUP)


def _module_files(path: Path) -> dict[str, str]:
    """The names of a wheel's files, by the module that each is imported as."""
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(_MODULE_SUFFIXES)]
    files = {}
    for name in names:
        *folders, file = name.split("/")
        if folders and folders[0].endswith(".data"):  # NAME.data/purelib/ is unpacked beside the rest
            folders = folders[2:]
        files[".".join([*folders, file.partition(".")[0]]).removesuffix(".__init__")] = name
    return files


def _imported_beside(entry_module: str) -> dict[str, Path]:
    """The source file of each imported module that was found in the same folder of Python's path as this one."""
    files = {}
    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})  # asking a lazy module for an attribute would import it
        if known.get("__name__") == name and isinstance(known.get("__file__"), str):
            files[name] = Path(known["__file__"])
    if entry_module not in files:
        return {}
    own = files[entry_module]
    depth = len(entry_module.split(".")) + (own.stem == "__init__")
    home = Path(*own.parts[:-depth])
    beside = {name: file for name, file in sorted(files.items()) if file.is_relative_to(home)}
    return {name: file for name, file in beside.items() if file.suffix == ".py" and file.is_file()}


def _same_code(first: bytes, second: bytes) -> bool:
    try:
        return first == second or ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    except (SyntaxError, ValueError):
        return False
