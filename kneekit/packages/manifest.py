"""A package's manifest: the list of its members. Reading it needs no torch, and trusts nothing in it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, JsonValue, ValidationError

from kneekit.errors import PackageError
from kneekit.files.atomic import PathLike, write_text
from kneekit.files.checksums import check_seal, sealed_json, sha256_of, short_hash
from kneekit.findings import FINDINGS
from kneekit.imaging.fingerprint import PixelFingerprint
from kneekit.models.registry import Plugin
from kneekit.packages.summary import TrainingSummary
from kneekit.recipe import SPEED_SETTINGS, Recipe
from kneekit.tables.cells import matching_name
from kneekit.version import __version__

PACKAGE_FORMAT = 2
MANIFEST = "manifest.json"
OUT_OF_FOLD = "oof.csv"
FORMAT_1_WORK = ".work"  # where a package of format 1 has its checkpoints
MAX_MANIFEST_BYTES = 256 * 2**20

PlainName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,150}$")]
"""A name inside the package's own folder: no separator, and no leading dot."""


class Member(BaseModel):
    name: PlainName
    kneekit: str = __version__
    weights: PlainName
    sha256: str
    recipe: Recipe
    findings: tuple[str, ...] = Field(default=FINDINGS, min_length=1)
    """What its outputs mean, in their order. A package of format 1 has the twelve."""
    plugins: list[Plugin] = []
    """The parts of its recipe that are not kneekit's own, with where each came from."""
    model_fingerprint: list[float]
    head_fingerprint: list[float] = []
    """A member that was stored without one is checked by the model's alone."""
    pixel_fingerprint: PixelFingerprint
    fold: int | None
    """The fold that was held out; None if the member was fitted on everything."""
    epoch: int
    holdout_auc: float | None
    trained_on: list[str]
    """Hashes of the UIDs of the studies that shaped it, through the member that it started from too."""
    trained_on_pixels: list[str] = []
    """Hashes of those studies' pixels, by which a scan is known under another UID."""
    test_set: list[str] = []
    """Hashes of the UIDs of the locked test set that it was kept from."""
    label_origins: list[str] = []
    """What gave its training labels, and those of the member that it started from: values of ``LabelOrigin``."""
    summaries: list[TrainingSummary] = []
    """Of its training studies, and of those of the member that it started from. Too few studies give none."""
    unlearned: list[str] = []
    """The findings that it had no labels to learn from. Its outputs for them mean nothing, and are never shown."""
    attachments: dict[PlainName, str] = {}
    """The SHA-256 of its metrics log and its out-of-fold predictions, by their names in the runs folder."""
    objective: dict[str, JsonValue] = {}
    """What the objective was, and what it learned, such as each source's error rates."""
    objective_settings: list[str] = ["name"]
    """The keys of ``objective`` that were set, and not learned."""

    def seen_hashes(self) -> set[str]:
        """It was trained on a study if any of the study's :func:`study_hashes` is among these."""
        return {*self.trained_on, *self.trained_on_pixels}

    def has_findings(self, findings: Sequence[str]) -> bool:
        """Whether it has just these, in any order."""
        return len(findings) == len(self.findings) and all(matching_name(name, self.findings) for name in findings)

    def supersedes(self, other: "Member") -> bool:
        """Whether both have one recipe, objective, fold and seed, so that they can differ only in their data."""
        ours, theirs = (member.recipe.model_dump(exclude={"name": True, **SPEED_SETTINGS}) for member in (self, other))
        same_objective = all(self.objective[key] == other.objective.get(key) for key in self.objective_settings)
        return self.fold == other.fold and ours == theirs and same_objective

    @property
    def oof_file(self) -> str:
        return f"{self.name}.oof.csv"

    @property
    def metrics_file(self) -> str:
        return f"{self.name}.metrics.jsonl"


def findings_of(members: Sequence[Member]) -> tuple[str, ...]:
    """Each finding of any of the members, once, as the first member that has it spells it."""
    findings: list[str] = []
    for member in members:
        findings += [name for name in member.findings if matching_name(name, findings) is None]
    return tuple(findings)


def training_facts(members: Sequence[Member]) -> dict[str, JsonValue]:
    """For a sidecar's settings: what the members were trained on, as far as every one of them has recorded it."""
    facts = _training_slots(members)
    if all(member.label_origins for member in members):
        facts["label_origins"] = [*sorted({origin for member in members for origin in member.label_origins})]
    return facts


def _training_slots(members: Sequence[Member]) -> dict[str, JsonValue]:
    """The slots that any training study filled. Empty if a member did not count them."""
    if not all(member.summaries for member in members):
        return {}
    counts = (summary.by_slot for member in members for summary in member.summaries)
    return {"training_slots": [*sorted({slot for own in counts for slot, count in own.items() if count})]}


def uid_hash(uid: str) -> str:
    return short_hash(uid)


def pixel_hashes(content_keys: Iterable[str]) -> set[str]:
    return set(map(short_hash, content_keys))


def study_hashes(uid: str, content_keys: Iterable[str]) -> set[str]:
    return {uid_hash(uid), *pixel_hashes(content_keys)}


def is_package(folder: PathLike) -> bool:
    return (Path(folder) / MANIFEST).is_file()


def read_members(folder: PathLike) -> list[Member]:
    path = Path(folder) / MANIFEST
    if not path.is_file():
        raise PackageError(
            f"{folder}: is not a package: it has no {MANIFEST}. Give the --out folder of a finished `train`."
        )
    _refuse_links_out(Path(folder))
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise PackageError(f"{path}: is over the limit of {MAX_MANIFEST_BYTES // 2**20} MB. Restore it from a copy.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > PACKAGE_FORMAT:
            raise PackageError(
                f"{path}: has package format {stored['format']}, and kneekit {__version__} reads up to "
                f"{PACKAGE_FORMAT}. Upgrade kneekit."
            )
        check_seal(stored)
        members = [Member.model_validate(member) for member in stored["members"]]
    except ValidationError as error:
        first = error.errors()[0]
        raise PackageError(
            f"{path}: holds what kneekit {__version__} cannot use ({'.'.join(map(str, first['loc']))}: "
            f"{first['msg']}). If a later release made it, upgrade kneekit."
        ) from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _damaged(path, str(error)) from error
    if not members or len({member.name for member in members}) < len(members):
        raise _damaged(path, "it lists a member twice" if members else "it lists no member")
    return members


def _refuse_links_out(folder: Path) -> None:
    """Among the files that are read or written beside the weights, whose own links are checked with them."""
    for pattern in (MANIFEST, f"*{OUT_OF_FOLD}*", FORMAT_1_WORK, f"{FORMAT_1_WORK}/*"):
        for path in folder.glob(pattern):
            if not path.resolve().is_relative_to(folder.resolve()):
                raise PackageError(f"{path}: is a link that leads out of the package. Put a copy in its place.")


def write_members(folder: Path, members: list[Member]) -> None:
    """A member that a package of format 1 brings along loses the paths in its recipe here."""
    shareable = [member.model_copy(update={"recipe": member.recipe.shareable()}) for member in members]
    content = {"format": PACKAGE_FORMAT, "members": [member.model_dump(mode="json") for member in shareable]}
    write_text(folder / MANIFEST, sealed_json(content))


def file_problems(folder: Path, member: Member) -> Iterator[str]:
    """What is wrong with a member's weights."""
    path = folder / member.weights
    if not path.is_file():
        yield f"{path}: is missing"
    elif not path.resolve().is_relative_to(folder.resolve()):
        yield f"{path}: is a link that leads out of the package"
    elif sha256_of(path) != member.sha256:
        yield f"{path}: does not match its checksum"


def _damaged(path: Path, problem: str) -> PackageError:
    return PackageError(f"{path}: is damaged or has been edited ({problem}). Restore it from a copy, or train again.")
