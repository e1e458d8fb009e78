"""Training on the user's folds, and keeping every model away from a locked test set."""

from collections.abc import Collection, Mapping, Sequence

from kneekit.cache.relatives import missing_reports, refuse_straddling, related_studies
from kneekit.cache.store import Cache
from kneekit.errors import TrainingError, count_of, some_ids, some_of
from kneekit.notices import Code, Notice
from kneekit.packages.held_out import locked_among
from kneekit.packages.manifest import Member, study_hashes, uid_hash
from kneekit.tables.folds_file import FoldsFile
from kneekit.tables.labels import LabelTable
from kneekit.training.tables import TrainingTables


def trainable_part(cache: Cache, folds: FoldsFile) -> Cache:
    """The cache without the test set, and without unlisted studies, which may be of a test patient."""
    uids = [uid for uid in cache if uid in folds.fold]
    if not uids:
        raise TrainingError(
            f"{folds.name}: gives a fold to none of the {len(cache)} cached studies, such as {some_of(cache, 1)}. "
            "Give this cache's folds."
        )
    return cache.only(uids)


def folds_to_hold_out(fold: int | str, folds: FoldsFile, fold_of: Mapping[str, int]) -> list[int | None]:
    """What ``--fold`` asks for. ``fold_of`` has the studies that can be trained on."""
    if fold == "none":
        return [None]
    used = set(fold_of.values())
    numbers = [number for number in folds.numbers if number in used]
    if len(used) == 1:
        raise TrainingError(f"{folds.name}: has all {len(fold_of)} labelled studies in one fold. Pass --fold none.")
    if fold != "all" and fold not in numbers:
        raise TrainingError(
            f"{folds.name}: has no labelled study in fold {fold!r}. Pass --fold with one of {some_of(numbers, 10)}, "
            "all or none."
        )
    return list(numbers) if fold == "all" else [int(fold)]


def check_given_folds(cache: Cache, folds: FoldsFile, tables: TrainingTables, group_by: str) -> list[Notice]:
    """Refuse folds that part related studies, and labels that a test study has shaped. Count what is left out."""
    related = related_studies(cache, sorted(folds.parts), tables.sources, tables.studies, group_by)
    refuse_straddling(related, folds, "Put them in one fold, or let `kneekit split` make the folds, with --studies.")
    for source in tables.sources:
        learned = _learned_by_its_models(source, folds.test)
        if source.sidecar and source.sidecar.made_by == "lab fuse" and set(learned) & set(source.sidecar.calibrated_on):
            raise TrainingError(
                f"A fused label table has learned from {len(learned)} of the test studies in {folds.name}, such as "
                f"{some_ids(learned, 1)}, and would pass on what it learned. Make it again with "
                f"`kneekit lab fuse --folds {folds.name}`, which leaves the test set's annotations out."
            )
        if learned:
            raise TrainingError(
                f"A label table holds predictions of a model that was trained on {len(learned)} of the test studies "
                f"in {folds.name}, such as {some_ids(learned, 1)}, and would pass on what it learned. Train that "
                "model with the same --folds, and make the labels again."
            )
    unlisted = "is not in the folds file, and is left out; `kneekit split` places new studies"
    return [
        *folds.notices,
        *related.notices,
        *missing_reports(tables.sources, tables.studies),
        *(Notice(Code.TEST_SET, "is in the test set, and is not read", uid) for uid in cache if uid in folds.test),
        *(Notice(Code.NO_FOLD, unlisted, uid) for uid in sorted(cache.keys() - folds.parts.keys())),
    ]


def _learned_by_its_models(source: LabelTable, test: Collection[str]) -> list[str]:
    sidecar = source.sidecar
    if sidecar is None:
        return []
    hashes, uids = set(sidecar.trained_on), {*sidecar.in_sample, *(source.uids if sidecar.made_by == "train" else ())}
    return sorted(uid for uid in test if uid in uids or uid_hash(uid) in hashes)


def refuse_members_that_saw(cache: Cache, folds: FoldsFile, members: Sequence[Member], where: str, remedy: str) -> None:
    """A model that starts from such a member, or predicts beside it, cannot be tested on that test set."""
    seen = {each for member in members for each in member.seen_hashes()}

    def hashes(uid: str) -> set[str]:
        return study_hashes(uid, cache.content_keys(uid) if uid in cache else ())

    learned = sorted(uid for uid in folds.test if seen and not seen.isdisjoint(hashes(uid)))
    if learned:
        raise TrainingError(
            f"{where}: was trained on {count_of(len(learned), 'test study', 'test studies')} of {folds.name}, such as "
            f"{some_ids(learned, 1)}. {remedy}"
        )


def refuse_locked(uids: Sequence[str], members: Sequence[Member], sources: Sequence[LabelTable]) -> None:
    """Refuse to learn from the test set of these members or these labels' models, as when ``--folds`` is forgotten."""
    of_members = set(locked_among(uids, members))
    of_labels = {uid for source in sources if source.sidecar for uid in source.sidecar.test_set}
    locked = [uid for uid in uids if uid in of_members or uid in of_labels]
    if locked:
        raise TrainingError(
            f"{len(locked)} of the studies to train on, such as {some_ids(locked, 1)}, are in the locked test set of "
            "the package, of --init or of the model behind the labels. Pass that model's folds file as --folds. To "
            "give the test set up, pass a folds file without one, and choose a new --out."
        )
