"""``kneekit predict``: twelve numbers for every study, from DICOM or from a cache."""

import math
import re
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, is_cache, open_cache
from kneekit.dicom.study import failure
from kneekit.errors import CacheError, DataError, RecipeError, check_choice, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.layout import Split
from kneekit.files.outputs import check_output
from kneekit.files.sidecar import Sidecar, sidecar_path
from kneekit.inference.budget import RESERVE_SHARE, Effort, Pacer, efforts
from kneekit.inference.ensemble import combine_members
from kneekit.inference.feed import Decoded, from_cache, from_dicom
from kneekit.inference.stream import Predicted, predict_stream
from kneekit.models.devices import find_devices
from kneekit.models.manifest import Member, uid_hash
from kneekit.models.package import load_package
from kneekit.models.reading import Reading
from kneekit.models.windows import Groups
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress, no_progress
from kneekit.scoring.label_files import write_labels
from kneekit.scoring.labels import LabelTable
from kneekit.scoring.ranks import Combine
from kneekit.workflows.sources import StudyList, Tally, select_studies, study_list


@dataclass(frozen=True)
class PredictResult:
    table: LabelTable
    """Its sidecar says how the members were combined, and what each study got."""
    tally: Tally
    members: int
    combine: Combine
    devices: list[str]
    figures: list[Path]


@dataclass(frozen=True)
class _Input:
    uids: list[str]
    feed: Generator[Decoded, None, None]
    is_competition: bool
    notices: list[Notice]


def predict(
    data: PathLike | Cache,
    package: PathLike,
    out: PathLike | None = None,
    *,
    split: Split = "test",
    combine: Combine | None = None,
    groups: Groups | None = None,
    average: Literal["logits", "probabilities"] | None = None,
    only: StudyList | None = None,
    corrections: PathLike | None = None,
    explain: Collection[str] = (),
    time_budget: float | None = None,
    device: str = "auto",
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto",
    workers: int | None = None,
    progress: Progress = no_progress,
    on_study: Callable[[str, Mapping[str, Reading]], None] = lambda uid, readings: None,
) -> PredictResult:
    """Predict every study of a competition root, a DICOM tree or a cache, and write the table to ``out`` if given.

    Several members are combined by rank on a competition root and by probability elsewhere. ``groups`` and ``average``
    overrule the members' recipes. With ``time_budget``, in seconds, less is done for each study as time runs short.
    Each study named in ``explain`` gets a picture, beside ``out``, of the slices that each finding attended to.
    ``on_study`` is given each study's UID and, by member, its probabilities and attention.
    """
    deadline = math.inf if time_budget is None else time.monotonic() + time_budget * (1 - RESERVE_SHARE)
    if math.isnan(deadline):
        raise RecipeError("The time budget is not a number. Give it in seconds.")
    check_choice("combine", combine, get_args(Combine), optional=True)
    check_choice("groups", groups, get_args(Groups), optional=True)
    check_choice("average", average, ("logits", "probabilities"), optional=True)
    check_choice("precision", precision, ("auto", "fp32", "fp16", "bf16"))
    explain = as_list(explain)
    if out is not None:
        check_output(out, [*(data.folders if isinstance(data, Cache) else [data]), package, only, corrections])
    stale = _set_aside(Path(out)) if out is not None else []
    devices = find_devices(device)
    replicas = [load_package(package, own) for own in devices]
    members = [loaded.member for loaded in replicas[0]]
    if isinstance(data, Cache) or is_cache(data):
        source = _cached(data, members, only, corrections)
    else:
        needs = [member.recipe.image for member in members]
        corpus, edits = select_studies(data, split, only, corrections, needs, workers, progress)
        feed = from_dicom(corpus.studies, needs, edits, workers, deadline)
        source = _Input([study.uid for study in corpus.studies], feed, corpus.is_competition, corpus.notices)

    if unknown := set(explain) - set(source.uids):
        raise DataError(f"{data}: has no study {some_of(sorted(unknown))} to explain. Give its StudyInstanceUID.")

    figures = []
    ladder = efforts([member.recipe for member in members], groups)
    by_member: dict[str, dict[str, list[float]]] = {member.name: {} for member in members}
    receipt: dict[str, JsonValue] = {}
    tally = Tally(notices=list(source.notices))
    with closing(source.feed):
        for study in predict_stream(
            replicas, source.feed, len(source.uids), Pacer(ladder, deadline), average, precision
        ):
            uid = study.decoded.uid
            for name, reading in study.readings.items():
                # A list, because each small array that is kept would split a large block of the heap for good.
                by_member[name][uid] = reading.probabilities.tolist()
            receipt[uid] = {name: len(reading.windows) for name, reading in study.readings.items()}
            tally.add(uid, _study_notices(study, members, ladder[0]))
            if uid in explain and study.readings:
                figures.append(_explain(study, members, Path(out or "predictions")))
            on_study(uid, study.readings)
            progress("Predicting", len(tally.status), len(source.uids))
            if time.monotonic() >= deadline:
                break
    if unreached := source.uids[len(tally.status) :]:
        for uid in unreached:
            tally.add(uid, [failure(uid, "the time budget ran out before it was read")])
    else:  # a run that is out of time still owes a complete file, even if it has read nothing
        tally.require_any(data)

    combine = combine or ("rank" if source.is_competition and len(members) > 1 else "probability")
    sidecar = Sidecar(
        made_by="predict",
        values="ranks" if combine == "rank" else "probabilities",
        settings={
            "combine": combine,
            "groups": groups,
            "average": average,
            "time_budget": time_budget,
            "members": {m.name: {"sha256": m.sha256, "recipe": m.recipe.model_dump(mode="json")} for m in members},
        },
        holds_predictions=True,
        in_sample=_in_sample(source.uids, members, by_member),
        status=tally.status,
        windows_read=receipt,
        notices=tally.notices,
    )
    table = LabelTable(combine_members(by_member, source.uids, combine), sidecar=sidecar)
    if out is not None:
        write_labels(out, table)
        for path in stale:
            path.unlink()
    tally.notices += [
        Notice(Code.IN_SAMPLE, "was trained on, so its row is too good", uid) for uid in sidecar.in_sample
    ]
    return PredictResult(table, tally, len(members), combine, [str(own) for own in devices], figures)


def _set_aside(out: Path) -> list[Path]:
    """Rename an older result, so that whatever goes wrong from here on, it cannot pass for this run's."""
    return [path.replace(f"{path}.stale") for path in (out, sidecar_path(out)) if path.is_file()]


def _cached(
    data: PathLike | Cache, members: Sequence[Member], only: StudyList | None, corrections: PathLike | None
) -> _Input:
    if corrections is not None:
        raise DataError(
            f"{data}: is a cache, whose sides and slots are settled. Give --corrections to `kneekit cache`."
        )
    cache = open_cache(data)
    for member in members:
        require_pixels_for(cache, member.recipe, f"the member {member.name}")
        if not cache.fingerprint.matches(member.pixel_fingerprint):
            raise CacheError(
                f"{data}: was built by another version of the preprocessing than {member.name} was trained on. "
                f"Build it again: {cache_command(member.recipe)}"
            )
    uids = list(cache) if only is None else study_list(only)
    if missing := [uid for uid in uids if uid not in cache]:
        raise DataError(f"{data}: lacks {len(missing)} of the listed studies: {some_of(missing)}. Check the list.")
    return _Input(uids, from_cache(cache, uids), False, [])


def _explain(study: Predicted, members: Sequence[Member], out: Path) -> Path:
    """Draw the member that looked at the most windows, whose attention is the finest."""
    from kneekit.plots.attention import attended_slices
    from kneekit.plots.figures import save_figure

    uid = study.decoded.uid
    member = max((m for m in members if m.name in study.readings), key=lambda m: len(study.readings[m.name].windows))
    images = study.decoded.images[member.recipe.image]
    title = f"{uid} (side {images.side}, shown as a left knee), read by {member.name}"
    figure = attended_slices(study.readings[member.name], images.pixels, title)
    return save_figure(figure, out.with_name(f"{out.stem}.explain.{re.sub(r'[^0-9A-Za-z.-]', '_', uid)[:100]}.png"))


def _study_notices(study: Predicted, members: Sequence[Member], full: Effort) -> Iterator[Notice]:
    uid = study.decoded.uid
    yield from study.decoded.notices
    if Status.of(study.decoded.notices) is Status.FAILED:
        return
    asked = [member for member in members[: len(study.effort.groups)] if member.recipe.image in study.decoded.images]
    if not study.readings:
        yield failure(uid, "no member gave a finite answer for it")
    elif len(study.readings) < len(asked):
        yield Notice(Code.MEMBERS_SKIPPED, "some members gave no finite answer for it", uid)
    if study.effort != full:
        yield Notice(Code.HURRIED, "was read by fewer windows or members, to keep to the time budget", uid)
    if any(reading.redone_in_fp32 for reading in study.readings.values()):
        yield Notice(Code.REDONE_IN_FP32, "overflowed in half precision, and was read again", uid)


def _in_sample(uids: list[str], members: Sequence[Member], by_member: dict[str, dict[str, list[float]]]) -> list[str]:
    seen = {member.name: set(member.trained_on) for member in members}
    return [uid for uid in uids if any(uid in by_member[name] and uid_hash(uid) in own for name, own in seen.items())]
