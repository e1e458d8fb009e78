"""``kneekit export``: add ONNX models to a package, with which ``predict`` is faster on a CPU and needs no torch."""

from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from kneekit.cache.store import Cache
from kneekit.errors import KneekitError, ModelError, PackageError, check_choice
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, widest_mode
from kneekit.inference.inputs import DataLike
from kneekit.inference.trial_studies import TrialStudies, given_studies, training_studies
from kneekit.notices import Code, Notice
from kneekit.packages.checks import StoredMember, checked_members
from kneekit.packages.export.checking import checked_export
from kneekit.packages.export.files import Int8Trial, MemberExport, write_export
from kneekit.packages.export.libraries import TO_EXPORT, import_onnx
from kneekit.progress import Progress, no_progress
from kneekit.tables.competition import Split


@dataclass(frozen=True)
class ExportedMember:
    name: str
    int8: bool
    """Whether ``predict`` will run its encoder in 8-bit integers."""
    reason: str
    """A sentence on why it will or will not."""
    trial: Int8Trial | None
    """How INT8 compared with fp32, if that was tried."""


@dataclass(frozen=True)
class ExportResult:
    members: list[ExportedMember]
    notices: list[Notice]
    """One for each member that could not be exported, and for each file that was moved aside."""


def export(
    package: PathLike,
    *,
    check_on: DataLike | None = None,
    int8: bool = True,
    split: Split = "train",
    workers: int | None = None,
    progress: Progress = no_progress,
) -> ExportResult:
    """Make a package predict faster without a GPU, by adding an ONNX copy of each of its models.

    The original weights stay as they are. A version of the encoder that computes in 8-bit integers (INT8) is tried too,
    and kept only if it is faster and agrees with the original on your studies. An undamaged export that is already
    there is kept, and its INT8 version is tried again only if you give ``check_on``.

    Args:
        package: The folder that ``train`` wrote.
        check_on: The studies on which INT8 is checked: a cache, or any data that ``predict`` takes. The default is the
            training cache, if it lies beside the package. Without any studies, no INT8 version is kept.
        int8: Whether to try the INT8 version at all.
        split: Which studies to read from a folder in the competition's layout: ``"train"`` or ``"test"``.
        workers: The processes that read DICOM.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        What became of each model, in ``.members``, and a notice for each that cannot be exported.

    Example:
        >>> for member in kneekit.export("package", check_on="cache").members:
        ...     print(member.name, member.int8, member.reason)
    """
    check_choice("split", split, get_args(Split))
    folder, stored = Path(package), checked_members([package])
    check_output(folder, check_on.folders if isinstance(check_on, Cache) else [check_on], folder=True)
    members = [each.member for each in stored]
    if check_on is not None and not int8:
        raise KneekitError("--check-on is for the trial of INT8, which --no-int8 leaves out. Give one of them.")
    import_onnx(TO_EXPORT)
    if check_on is None:
        studies = training_studies(folder, members) if int8 else {}
    else:
        studies = given_studies(check_on, members, split, workers, progress)

    exported, notices = [], []
    for done, each in enumerate(stored):
        progress("Exporting", done, len(stored))
        earlier = _sound_export(each)
        try:
            made = earlier or _traced(each)
        except (ModelError, PackageError) as error:
            notices.append(Notice(Code.NOT_EXPORTED, "cannot be exported", each.name, private=str(error)))
            continue
        is_settled = made.int8_trial is not None and check_on is None
        made, reason = _with_int8_decided(each, made, int8, None if is_settled else studies.get(each.name), progress)
        if made != earlier:
            notices += write_export(folder, each.member, made, widest_mode([folder / each.member.weights]))
        exported.append(ExportedMember(each.name, made.has_int8, reason, made.int8_trial))
    progress("Exporting", len(stored), len(stored))
    if not exported:
        raise PackageError(
            f"{package}: no member can be exported. {notices[0]}. `kneekit predict` still runs the package, with torch."
        )
    return ExportResult(exported, notices)


def _sound_export(stored: StoredMember) -> MemberExport | None:
    with suppress(PackageError):
        return checked_export(stored.folder, stored.member)
    return None


def _traced(stored: StoredMember) -> MemberExport:
    from kneekit.packages.export.tracing import trace_member
    from kneekit.packages.members import build_model

    return trace_member(stored.member, build_model(stored.folder, stored.member, "cpu"))


def _with_int8_decided(
    stored: StoredMember, made: MemberExport, is_wanted: bool, studies: TrialStudies | None, progress: Progress
) -> tuple[MemberExport, str]:
    """The export to keep, and the sentence that says why. Without enough studies, an earlier trial stands."""
    from kneekit.packages.export import int8

    if not is_wanted:
        return int8.without_int8(made), "INT8 was not asked for."
    if not int8.has_linear_layers(made):
        return made, "INT8 would not be faster: its encoder has no linear layers."
    if studies is not None:
        with closing(studies.pixels(progress)) as pixels:
            tried = int8.after_int8_trial(stored.member, made, pixels)
        if tried is not None and tried.int8_trial is not None:
            return tried, f"On {tried.int8_trial.studies} studies of {studies.name}, {int8.verdict(tried.int8_trial)}."
    lack = f"{studies.name} has fewer than {int8.MIN_STUDIES} readable knees" if studies else "no studies were at hand"
    if made.int8_trial is not None:
        earlier = f"On {made.int8_trial.studies} studies in an earlier trial, {int8.verdict(made.int8_trial)}."
        return made, f"{earlier} It was not tried again: {lack}." if studies else earlier
    return made, f"INT8 is kept only after a trial on real studies, and {lack}. Give some with --check-on."
