"""``kneekit lab train``: the imaging model, trained through a confusion matrix for each source and finding."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kneekit.arguments import as_list
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.packages.manifest import Member, read_members
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, RecipeLike, load_recipe
from kneekit.tables.coding import UNKNOWN, Blank, Coding, EmptyRows
from kneekit.tables.labels import LabelTable
from kneekit.training.checkpoint import EpochRecord
from kneekit.workflows.train import TrainResult, train
from lab.confusion import Rates
from lab.errors import LabError, check_range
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
    """By source and by each finding that it spoke on: the mean over the members of this run.

    A rate that is known to be no estimate is left out: one that is stuck at its limit, has not left the warm-up, or
    belongs to a finding that swapped, collapsed or was not learned.
    """
    rates_identified: bool
    """Whether they measure the sources: that takes the joint likelihood, and enough independent sources."""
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
    findings: Iterable[str] = (),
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

    With ``per_study``, the matrices are predicted from each study's images. ``blank``, ``grades`` and ``empty_rows``
    say what blanks and grades mean in all the sources, or in the one table that they name, which may be ``studies``.
    """
    settings, paths = settings or ConfusionSettings(), as_paths(sources)
    check_range("The number of sources", len(paths), 1, MAX_SOURCES)
    check_output(out, input_files(paths), folder=True)
    grades = as_list(grades)
    coding = Coding.parse(blank, grades, empty_rows, paths if studies is None else [*paths, studies])
    tables, notices = read_sources(paths, encoding, coding, id_column)
    studies_blank, studies_grades = _coding_of_studies(studies, coding, blank, grades)
    opened = open_cache(cache)
    spoke = np.array([table.opinions().reindex(list(opened)).notna().any().to_numpy() for table in tables.values()])
    if mute := [name for name, findings in zip(tables, spoke, strict=True) if not findings.any()]:
        raise LabError(
            f"{mute[0]}: has no opinion on any of the {len(opened)} cached studies (such as {some_of(opened, 1)}). "
            "Give the labels of this cache's studies."
        )
    doubts = _joint_doubts(tables, list(opened)) if settings.joint else []
    resolved = load_recipe(recipe or (opened.recipe if init is None else read_members(init)[0].recipe), overrides)
    objective = ConfusionObjective(spoke, settings, resolved.model.hidden if per_study else None)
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
        blank=studies_blank,
        grades=studies_grades,
        empty_rows=empty_rows,
        progress=progress,
        on_epoch=on_epoch,
    )
    members = [each.member for each in result.trained]
    notices += [notice for member in members for notice in _health(member, list(tables), spoke, settings)]
    rates = _mean_rates(members, list(tables), spoke, settings)
    return SourcesResult(result, rates, settings.joint and not doubts, notices + doubts)


def _coding_of_studies(
    studies: PathLike | None, coding: Coding, blank: Blank, grades: Sequence[str]
) -> tuple[list[str], list[str]]:
    """What is left of ``blank`` and ``grades`` once the sources are read: the values that name the study table."""
    blanks = [UNKNOWN] if coding.blanks else []  # the user has said what blanks mean, so those that remain are unknown
    if studies is None:
        return blanks, []
    table = Path(studies).absolute()
    if isinstance(blank, str | Sequence):
        blanks += [text for text, rule in zip(as_list(blank), coding.blanks, strict=True) if rule.table == table]
    return blanks, [text for text, rule in zip(grades, coding.grades, strict=True) if rule.table == table]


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


def _failures(member: Member, spoke: NDArray[np.bool_]) -> dict[str, Code | None]:
    """By each finding that a source spoke on."""
    rates, spread, agreement = (_learned(member, key) for key in ("rates", "spread", "agreement"))
    return {FINDINGS[f]: failure(rates[spoke[:, f], f], spread[f], agreement[f]) for f in np.flatnonzero(spoke.any(0))}


def _kept_too_early(member: Member, settings: ConfusionSettings) -> bool:
    return member.epoch <= 2 * settings.warmup * member.recipe.train.epochs


def _estimates(member: Member, spoke: NDArray[np.bool_], settings: ConfusionSettings) -> NDArray[np.bool_]:
    """``(sources, findings)``: whether a member's pair of rates is free of every known fault."""
    failures = _failures(member, spoke)
    sound = np.array([not failures.get(finding) and finding not in member.unlearned for finding in FINDINGS])
    stuck = (_learned(member, "rates") > AT_LIMIT).any(2) & settings.column_dominant
    return np.asarray(spoke & sound & ~stuck & (not _kept_too_early(member, settings)))


def _mean_rates(
    members: Sequence[Member], names: list[str], spoke: NDArray[np.bool_], settings: ConfusionSettings
) -> dict[str, dict[str, Rates]]:
    learned = np.array([_learned(member, "rates") for member in members])
    usable = np.array([_estimates(member, spoke, settings) for member in members])
    rates: dict[str, dict[str, Rates]] = {name: {} for name in names}
    for source, finding in np.argwhere(usable.any(0)):
        mean = learned[usable[:, source, finding], source, finding].mean(0)
        rates[names[source]][FINDINGS[finding]] = Rates(*mean.tolist())
    return rates


def _health(
    member: Member, names: list[str], spoke: NDArray[np.bool_], settings: ConfusionSettings
) -> Iterator[Notice]:
    rates, found = _learned(member, "rates"), _failures(member, spoke)
    for code, explanation in EXPLANATIONS.items():
        if findings := [finding for finding, own in found.items() if own is code]:
            advice = "Keep column dominance on" if code is Code.SWAPPED else "Train for longer"
            yield Notice(code, f"for {some_of(findings, 12)}, {explanation}. {advice}, or lower --lam", member.name)
    if _kept_too_early(member, settings):
        detail = f"its best epoch, {member.epoch}, is in or just after the warm-up, so its rates are left out"
        yield Notice(Code.RATES_NOT_LEARNED, detail, member.name)
    for name, own, findings_spoken in zip(names, rates, spoke, strict=True):
        if settings.column_dominant and (count := int((own[findings_spoken] > AT_LIMIT).sum())):
            detail = f"{count} rates of {name} are at the 0.5 that column dominance allows, and are left out"
            yield Notice(Code.RATE_AT_LIMIT, detail, member.name)
