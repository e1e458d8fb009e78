"""``kneekit lab train``: the imaging model, trained through a confusion matrix for each source and finding."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kneekit.cache.store import Cache, open_cache
from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.models.manifest import Member, read_members
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, RecipeLike, load_recipe
from kneekit.scoring.coding import Blank, Coding, EmptyRows
from kneekit.scoring.labels import LabelTable
from kneekit.training.checkpoint import EpochRecord
from kneekit.workflows.train import TrainResult, train
from lab.confusion import Rates
from lab.errors import Caution, LabError, check_range
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.panel import table_votes
from lab.health import EXPLANATIONS, failure
from lab.learning.objective import ConfusionObjective
from lab.learning.settings import ConfusionSettings
from lab.tables import Paths, as_paths, input_files, read_sources

MAX_SOURCES = 100
AT_LIMIT = 0.48  # of a rate that column dominance holds under 0.5


@dataclass(frozen=True)
class SourcesResult:
    training: TrainResult
    rates: dict[str, dict[str, Rates]]
    """By source and by each finding that it spoke on: the mean over the members of this run."""
    notices: list[Notice]
    """Besides those of ``training``."""


def train_on_sources(
    cache: Paths | Cache,
    out: PathLike,
    *,
    sources: Paths,
    settings: ConfusionSettings | None = None,
    per_study: bool = False,
    studies: PathLike | None = None,
    recipe: RecipeLike | None = None,
    overrides: Overrides = (),
    fold: int | Literal["all", "none"] = 0,
    init: PathLike | None = None,
    device: str = "auto",
    restart: bool = False,
    replace: bool = False,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
    progress: Progress = no_progress,
    on_epoch: Callable[[str, EpochRecord], None] = lambda name, record: None,
) -> SourcesResult:
    """Train as :func:`kneekit.train` does, and write an ordinary package. The annotations in ``studies`` are anchors.

    With ``per_study``, the matrices are predicted from each study's images. ``blank`` and ``grades`` say what the
    sources' blanks and grades mean.
    """
    settings, paths = settings or ConfusionSettings(), as_paths(sources)
    check_range("The number of sources", len(paths), 1, MAX_SOURCES)
    check_output(out, input_files(paths), folder=True)
    tables, notices = read_sources(paths, encoding, Coding.parse(blank, grades, empty_rows, paths), id_column)
    opened = open_cache(cache)
    spoke = np.array([table.opinions().reindex(list(opened)).notna().any().to_numpy() for table in tables.values()])
    if mute := [name for name, findings in zip(tables, spoke, strict=True) if not findings.any()]:
        raise LabError(
            f"{mute[0]}: has no opinion on any of the {len(opened)} cached studies (such as {some_of(opened, 1)}). "
            "Give the labels of this cache's studies."
        )
    if settings.joint:
        notices += _joint_doubts(tables, list(opened))
    resolved = load_recipe(recipe or (opened.recipe if init is None else read_members(init)[0].recipe), overrides)
    objective = ConfusionObjective(len(tables), settings, resolved.model.hidden if per_study else None)
    result = train(
        opened,
        out,
        labels=list(tables.values()),
        studies=studies,
        recipe=resolved,
        fold=fold,
        init=init,
        objective=objective,
        device=device,
        restart=restart,
        replace=replace,
        id_column=id_column,
        report_column=report_column,
        encoding=encoding,
        progress=progress,
        on_epoch=on_epoch,
    )
    members = [each.member for each in result.trained]
    notices += [notice for member in members for notice in _health(member, list(tables), spoke, settings)]
    mean = np.mean([_learned(member, "rates") for member in members], axis=0)
    rates = {
        name: {FINDINGS[finding]: Rates(*mean[source, finding].tolist()) for finding in np.flatnonzero(spoke[source])}
        for source, name in enumerate(tables)
    }
    return SourcesResult(result, rates, notices)


def _joint_doubts(tables: Mapping[str, LabelTable], uids: list[str]) -> list[Notice]:
    """The joint likelihood makes Dawid and Skene's assumption, so it gets the same checks."""
    votes = table_votes(tables, uids)
    models = {finding: DawidSkene().fit(each) for finding, each in votes.items()}
    return [
        *dependence_notices(votes, models, "Use --penalty trace, whose per-source likelihood bears shared errors"),
        *identification_notices(votes, "Read the learned rates with care"),
    ]


def _learned(member: Member, key: str) -> NDArray[np.float64]:
    return np.asarray(member.objective[key], dtype=float)


def _health(
    member: Member, names: list[str], spoke: NDArray[np.bool_], settings: ConfusionSettings
) -> Iterator[Notice]:
    rates, spread, agreement = (_learned(member, key) for key in ("rates", "spread", "agreement"))
    found = {FINDINGS[f]: failure(rates[spoke[:, f], f], spread[f], agreement[f]) for f in np.flatnonzero(spoke.any(0))}
    for code, explanation in EXPLANATIONS.items():
        if findings := [finding for finding, own in found.items() if own is code]:
            advice = "Keep column dominance on" if code is Caution.SWAPPED else "Train for longer"
            yield Notice(code, f"for {some_of(findings, 12)}, {explanation}. {advice}, or lower --lam", member.name)
    if member.epoch <= 2 * settings.warmup * member.recipe.train.epochs:
        detail = f"its best epoch, {member.epoch}, is in or just after the warm-up, so its rates are near their start"
        yield Notice(Caution.RATES_NOT_LEARNED, detail, member.name)
    for name, own, findings_spoken in zip(names, rates, spoke, strict=True):
        if settings.column_dominant and (count := int((own[findings_spoken] > AT_LIMIT).sum())):
            detail = f"{count} rates of {name} are at the 0.5 that column dominance allows, and are not estimates"
            yield Notice(Caution.RATE_AT_LIMIT, detail, member.name)
