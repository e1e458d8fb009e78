"""``kneekit predict``: a probability for every study and finding, from DICOM or from a cache."""

import math
import os
import re
import time
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.cache.matching import cache_command, require_pixels_for
from kneekit.cache.store import Cache, is_cache, open_cache
from kneekit.errors import CacheError, DataError, RecipeError, check_choice, some_ids, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.inference.answers import Answers
from kneekit.inference.budget import RESERVE_SHARE, Pacer, efforts
from kneekit.inference.feed import Decoded, from_cache, from_files
from kneekit.inference.stream import Predicted, predict_stream
from kneekit.models.devices import find_devices
from kneekit.models.reading import Reading
from kneekit.models.sampling import Groups
from kneekit.notices import Notice
from kneekit.packages.manifest import Member
from kneekit.packages.members import load_package
from kneekit.progress import Progress, no_progress
from kneekit.scoring.ranks import Combine
from kneekit.sources.selection import StudyList, data_name, select_studies, study_list
from kneekit.tables.competition import Split
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.outputs import earlier_table_hidden
from kneekit.tables.parsing import TableLike
from kneekit.tally import Tally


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
    is_submission: bool
    """Whether these are all the test studies of a competition root."""
    notices: list[Notice]


def predict(
    data: TableLike | Cache,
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

    A study that fails, and a finding that the package has not learned, are blank. Only a submission, which is the whole
    test split of a competition root, is filled in.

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
    inputs = [*(data.folders if isinstance(data, Cache) else [data]), package, only, corrections]
    pictures = {uid: _picture_path(Path(out or "predictions"), uid) for uid in as_list(explain)}
    for path in filter(None, (out, *pictures.values())):
        check_output(path, inputs)
    devices = find_devices(device)
    replicas = [load_package(package, own) for own in devices]
    members = [loaded.member for loaded in replicas[0]]
    if isinstance(data, Cache) or (isinstance(data, str | os.PathLike) and is_cache(data)):
        source = _cached(data, members, only, corrections)
    else:
        needs = [member.recipe.image for member in members]
        corpus, edits = select_studies(data, split, only, corrections, needs, workers, progress)
        feed = from_files(corpus.studies, needs, edits, workers, deadline)
        is_submission = corpus.is_competition and split == "test" and only is None
        uids = [study.uid for study in corpus.studies]
        source = _Input(uids, feed, corpus.is_competition, is_submission, corpus.notices)
    if unknown := set(pictures) - set(source.uids):
        raise DataError(
            f"{data_name(data)}: has no study {some_of(sorted(unknown))} to explain. Give its StudyInstanceUID."
        )
    combine = combine or ("rank" if source.is_competition and len(members) > 1 else "probability")
    settings: dict[str, JsonValue] = {
        "combine": combine,
        "groups": groups,
        "average": average,
        "time_budget": time_budget,
    }

    ladder = efforts([member.recipe for member in members], groups)
    answers, figures = Answers(members, source.uids, Tally(notices=list(source.notices))), []
    stream = predict_stream(replicas, source.feed, len(source.uids), Pacer(ladder, deadline), average, precision)
    with earlier_table_hidden(out) as about_outputs:
        with closing(source.feed):
            for study in stream:
                uid = study.decoded.uid
                answers.add(study, ladder[0])
                if uid in pictures and study.readings:
                    about_outputs += _explain(study, members, pictures[uid])
                    figures.append(pictures[uid])
                on_study(uid, study.readings)
                progress("Predicting", len(answers.tally.status), len(source.uids))
                if time.monotonic() >= deadline:
                    break
        answers.finish(data_name(data))
        table = answers.table(combine, settings, for_competition=source.is_submission)
        if out is not None:
            about_outputs += save_labels(out, table)
    answers.tally.notices += about_outputs
    return PredictResult(table, answers.tally, len(members), combine, [str(own) for own in devices], figures)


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
        raise DataError(f"{data}: lacks {len(missing)} of the listed studies: {some_ids(missing)}. Check the list.")
    return _Input(uids, from_cache(cache, uids), False, False, [])


def _explain(study: Predicted, members: Sequence[Member], path: Path) -> list[Notice]:
    """Draw the member that looked at the most windows, whose attention is the finest."""
    from kneekit.plots.attention import attended_slices
    from kneekit.plots.figures import save_figure

    uid = study.decoded.uid
    member = max((m for m in members if m.name in study.readings), key=lambda m: len(study.readings[m.name].windows))
    images = study.decoded.images[member.recipe.image]
    title = f"{uid} (side {images.side}, shown as a left knee), read by {member.name}"
    figure = attended_slices(study.readings[member.name], images.pixels, title)
    return save_figure(figure, path)


def _picture_path(out: Path, uid: str) -> Path:
    return out.with_name(f"{out.stem}.explain.{re.sub(r'[^0-9A-Za-z.-]', '_', uid)[:100]}.png")
