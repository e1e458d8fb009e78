"""A package's held-out predictions, as calibration and the choice of thresholds need them."""

from collections.abc import Sequence

from kneekit.files.atomic import PathLike
from kneekit.findings import STUDY_UID
from kneekit.packages.calibration import weights_of
from kneekit.packages.manifest import Member, read_members, uid_hash
from kneekit.packages.runs import run_file
from kneekit.tables.parsing import read_keys
from kneekit.tables.sidecar import Sidecar


def was_predicted_by(sidecar: Sidecar | None, members: Sequence[Member]) -> bool:
    """Whether ``predict`` made the table with just these members."""
    recorded = sidecar.settings.get("members") if sidecar and sidecar.made_by == "predict" else None
    if not isinstance(recorded, dict):
        return False
    return {str(own.get("sha256")) for own in recorded.values() if isinstance(own, dict)} == set(weights_of(members))


def locked_among(uids: Sequence[str], members: Sequence[Member]) -> list[str]:
    """Those that are in the test set of any of the members."""
    hashes = {each for member in members for each in member.test_set}
    return [uid for uid in uids if uid_hash(uid) in hashes]


def folds_held_out(package: PathLike) -> dict[str, int]:
    """For each study of the out-of-fold table, the fold of a member that held it out."""
    fold_of: dict[str, int] = {}
    for member in read_members(package):
        path = run_file(package, member.oof_file)
        if member.fold is not None and path.is_file():
            fold_of |= dict.fromkeys(read_keys(path, STUDY_UID), member.fold)
    return fold_of
