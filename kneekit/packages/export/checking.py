"""The whole check of an export, for ``verify`` and ``bundle``."""

from pathlib import Path

from kneekit.packages.export.files import MemberExport, read_export
from kneekit.packages.export.libraries import import_onnx
from kneekit.packages.manifest import Member


def checked_export(folder: Path, member: Member) -> MemberExport:
    """Raises ``PackageError`` if it is stale or damaged, or if any of its encoders fails the member's fingerprint.

    Raises ``ModelError`` if its checksums are right, but ONNX Runtime is not there to run it.
    """
    export = read_export(folder, member)
    import_onnx()
    from kneekit.packages.export.scorer import checked_scorer

    for int8 in {False, export.has_int8}:
        checked_scorer(folder, member, export, int8=int8)
    return export
