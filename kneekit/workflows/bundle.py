"""``kneekit bundle``: everything that an offline notebook needs to score with a package."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kneekit.arguments import as_list
from kneekit.bundling.contents import NOTEBOOK, PACKAGE, WHEELS, write_contents
from kneekit.bundling.errors import BundleError
from kneekit.bundling.folder import check_replaceable, move_in
from kneekit.bundling.kaggle import metadata_files
from kneekit.bundling.notebook import notebook_json
from kneekit.bundling.own_wheel import write_own_wheel
from kneekit.bundling.package import copy_for_prediction
from kneekit.bundling.plugins import refuse_registered, require_plugins, require_same_code
from kneekit.bundling.wheels import PYTHONS, WheelPlan, gather_wheels, plan_wheels
from kneekit.errors import ModelError, OutputError
from kneekit.files.atomic import PathLike, write_text
from kneekit.files.outputs import check_output
from kneekit.files.staging import staging_folder
from kneekit.models.registry import Plugin
from kneekit.notices import Code, Notice
from kneekit.packages.export.checking import checked_export
from kneekit.packages.export.files import MemberExport, StaleExportError, has_export
from kneekit.packages.manifest import Member, read_members
from kneekit.progress import Progress, no_progress

TIME_BUDGET_S = 8 * 3600  # of the competition's nine hours


@dataclass(frozen=True)
class BundleResult:
    notebook: Path
    members: int
    wheels: list[str]
    """Their file names."""
    size_bytes: int
    notices: list[Notice]
    """What stood in the way, and was moved aside, the exports that were left out, and doubts about a plug-in."""


def bundle(
    package: PathLike,
    out: PathLike,
    *,
    pythons: Iterable[str] | str = PYTHONS,
    add_wheels: Iterable[PathLike] | PathLike = (),
    skip_wheels: Iterable[str] | str = (),
    time_budget: float = TIME_BUDGET_S,
    kaggle_user: str | None = None,
    competition: str | None = None,
    progress: Progress = no_progress,
) -> BundleResult:
    """Pack a trained package for a Kaggle notebook that runs with the internet off.

    An older bundle at ``out`` is replaced only when the new one is complete. If you have edited its notebook, that is
    moved aside. If you have changed its weights or wheels, the call is refused.

    Args:
        package: The folder that ``train`` wrote.
        out: The folder to write. It gets the models, kneekit itself, the libraries that Kaggle may lack, and a
            notebook.
        pythons: The versions of Python that the notebook may run under.
        add_wheels: Further libraries to install, such as a plug-in, as pip requirements or ``.whl`` files.
        skip_wheels: Libraries to leave out, relying on Kaggle's own copies. ``"all"`` leaves out all but kneekit.
        time_budget: The seconds within which the notebook finishes.
        kaggle_user: Your user name on Kaggle. It goes into the metadata files that the ``kaggle`` command uploads with.
        competition: The competition's name, as in the address of its page. It goes into the same files.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The notebook's path, the number of members, the wheels' names, the size, and any notices.

    Example:
        >>> kneekit.bundle("package", "bundle", pythons="3.12").notebook
    """
    source, folder = Path(package), Path(out)
    check_output(folder, [source], folder=True)
    if source.resolve().is_relative_to(folder.resolve()):
        raise OutputError(f"{out}: this output holds the input {package}, which would be lost. Choose another folder.")
    check_replaceable(folder)
    if not 0 < time_budget < math.inf:
        raise BundleError(f"--time-budget: is {time_budget}. Give a positive number of seconds.")
    for_kaggle = metadata_files(NOTEBOOK, kaggle_user, competition)
    members = read_members(source)
    refuse_registered(plugin for member in members for plugin in member.plugins if plugin.kind != "augmentation")
    exports, left_out = _sound_exports(source)
    plan = plan_wheels(_texts(pythons), _texts(add_wheels), _texts(skip_wheels), for_exports=bool(exports))
    plugins, doubts = _check_members(source, members, plan, progress)

    with staging_folder(folder) as staging:
        copy_for_prediction(source, members, exports, staging / PACKAGE)
        gather_wheels(plan, staging / WHEELS, progress)
        require_same_code(staging / WHEELS, plugins)
        for name, text in (for_kaggle | {NOTEBOOK: notebook_json(time_budget)}).items():
            write_text(staging / name, text)
        write_contents(staging, plan, write_own_wheel(staging / WHEELS))
        wheels = sorted(path.name for path in (staging / WHEELS).iterdir())
        size_bytes = sum(path.stat().st_size for path in staging.rglob("*") if path.is_file())
        notices = move_in(staging, folder, only_if_missing=() if kaggle_user or competition else for_kaggle)
    return BundleResult(folder / NOTEBOOK, len(members), wheels, size_bytes, left_out + doubts + notices)


def _texts(given: Iterable[PathLike] | PathLike) -> list[str]:
    return [str(item) for item in as_list(given)]


def _sound_exports(package: Path) -> tuple[dict[str, MemberExport], list[Notice]]:
    """By member name. A damaged one is refused, and one that is stale or cannot be checked is left out."""
    exports, notices = {}, []
    for member in (member for member in read_members(package) if has_export(package, member)):
        try:
            exports[member.name] = checked_export(package, member)
        except (ModelError, StaleExportError) as error:
            notices.append(Notice(Code.NOT_EXPORTED, "its export is left out", member.name, private=str(error)))
    return exports, notices


def _check_members(
    package: Path, members: Sequence[Member], plan: WheelPlan, progress: Progress
) -> tuple[list[Plugin], list[Notice]]:
    """The bundle carries the running kneekit, so what that cannot load would fail only after the upload.

    Returns the installed plug-ins that the members were loaded with, and any doubts about those.
    """
    from kneekit.models.encoders.own_weights import own_weights_notices
    from kneekit.models.parts import encoder_part, prediction_parts
    from kneekit.packages.members import load_member

    plugins: list[Plugin] = []
    notices: list[Notice] = []
    for done, member in enumerate(members, 1):
        encoder = load_member(package, member).model.encoder
        own = [part.plugin for part in prediction_parts(member.recipe) if part.plugin]
        refuse_registered(own)
        require_plugins(plan, own)
        part = encoder_part(member.recipe)
        if part.plugin:
            notices += own_weights_notices(part, encoder.spec, member.recipe.model.encoder_options)
        plugins += own
        progress("Checking members", done, len(members))
    return list(dict.fromkeys(plugins)), list(dict.fromkeys(notices))
