"""What a training run learned about its sources: their rates, less those that are known to be no estimates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import some_of
from kneekit.notices import Code, Notice
from kneekit.tables.labels import LabelTable
from kneekit.training.job import TrainResult
from lab.confusion import Rates
from lab.errors import NAMED_FINDINGS
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import dependence_notices, identification_notices
from lab.fusion.source_votes import table_votes
from lab.health import EXPLANATIONS, failure
from lab.learning.settings import ConfusionSettings
from lab.learning.training_sources import TrainingSources

if TYPE_CHECKING:
    from kneekit.packages.manifest import Member

AT_LIMIT = 0.96  # of the sum of a source's two rates, which column dominance holds under 1


@dataclass(frozen=True)
class SourcesResult:
    training: TrainResult
    findings: tuple[str, ...]
    rates: dict[str, dict[str, Rates]]
    """By source and by each finding that it spoke on: the mean over the members of this run.

    A rate that is known to be no estimate is left out: one that is stuck at its limit, has not left the warm-up, is a
    mean of two rival explanations, or belongs to a finding that swapped, collapsed or was not learned.
    """
    rates_identified: bool
    """Whether they measure the sources: that takes enough independent ones, and no per-source likelihood."""
    notices: list[Notice]
    """Besides those of ``training``."""


def summarise_run(result: TrainResult, sources: TrainingSources, settings: ConfusionSettings) -> SourcesResult:
    members, names = [each.member for each in result.trained], list(sources.by_name)
    likelihood = settings.used_likelihood
    doubts = [] if likelihood == "per-source" else _doubts(sources.by_name, sources.uids)
    health = [notice for member in members for notice in health_notices(member, names, sources.spoke, settings)]
    return SourcesResult(
        training=result,
        findings=sources.tables.findings,
        rates=mean_rates(members, names, sources.spoke, settings),
        rates_identified=likelihood != "per-source" and not doubts and not any(map(_is_undecided, members)),
        notices=[*sources.notices, *health, *(doubts if likelihood == "joint" else ())],
    )


def _doubts(tables: Mapping[str, LabelTable], uids: list[str]) -> list[Notice]:
    """Why the rates may not measure the sources. Only the joint likelihood also trains a worse model for it."""
    votes = table_votes(tables, uids)
    models = {finding: DawidSkene().fit(each) for finding, each in votes.items()}
    return [
        *dependence_notices(
            votes, models, "Leave out --penalty and --likelihood: the default allows for shared errors"
        ),
        *identification_notices(votes, "Read the learned rates with care"),
    ]


def _learned(member: "Member", key: str) -> NDArray[np.float64]:
    return np.asarray(member.objective[key], dtype=float)


def _failures(member: "Member", spoke: NDArray[np.bool_]) -> dict[str, Code | None]:
    """By each finding that a source spoke on."""
    rates, spread, agreement = (_learned(member, key) for key in ("rates", "spread", "agreement"))
    spoken = np.flatnonzero(spoke.any(0)).tolist()
    return {member.findings[f]: failure(rates[spoke[:, f], f], spread[f], agreement[f]) for f in spoken}


def _kept_too_early(member: "Member", settings: ConfusionSettings) -> bool:
    """Only per-source rates start far from where they end. The others are already fitted to the votes."""
    is_early = member.epoch <= 2 * settings.warmup * member.recipe.train.epochs
    return is_early and settings.used_likelihood == "per-source"


def _is_undecided(member: "Member") -> bool:
    return member.objective.get("decided") is False


def _stuck(member: "Member", settings: ConfusionSettings) -> NDArray[np.bool_]:
    """``(sources, findings)``"""
    return np.asarray((_learned(member, "rates").sum(2) > AT_LIMIT) & settings.column_dominant)


def _estimates(member: "Member", spoke: NDArray[np.bool_], settings: ConfusionSettings) -> NDArray[np.bool_]:
    """``(sources, findings)``: whether a member's pair of rates is free of every known fault."""
    failures = _failures(member, spoke)
    sound = np.array([not failures.get(finding) and finding not in member.unlearned for finding in member.findings])
    is_settled = not (_kept_too_early(member, settings) or _is_undecided(member))
    return np.asarray(spoke & sound & ~_stuck(member, settings) & is_settled)


def mean_rates(
    members: Sequence["Member"], names: list[str], spoke: NDArray[np.bool_], settings: ConfusionSettings
) -> dict[str, dict[str, Rates]]:
    learned = np.array([_learned(member, "rates") for member in members])
    usable = np.array([_estimates(member, spoke, settings) for member in members])
    rates: dict[str, dict[str, Rates]] = {name: {} for name in names}
    for source, finding in np.argwhere(usable.any(0)):
        mean = learned[usable[:, source, finding], source, finding].mean(0)
        rates[names[source]][members[0].findings[finding]] = Rates(*mean.tolist())
    return rates


def health_notices(
    member: "Member", names: list[str], spoke: NDArray[np.bool_], settings: ConfusionSettings
) -> Iterator[Notice]:
    found = _failures(member, spoke)
    for code, explanation in EXPLANATIONS.items():
        findings = [finding for finding, own in found.items() if own is code]
        if findings:
            advice = "Leave out --unconstrained" if code is Code.SWAPPED else "Train for longer"
            advice += ", or lower --lam" if settings.weight else ""
            yield Notice(code, f"for {some_of(findings, NAMED_FINDINGS)}, {explanation}. {advice}", member.name)
    if _kept_too_early(member, settings):
        detail = (
            f"its best epoch, {member.epoch}, is in or just after the warm-up, so its error rates are left out. "
            "To see them, lower --warmup or pass --set train.choose_epoch=last"
        )
        yield Notice(Code.RATES_NOT_LEARNED, detail, member.name)
    if _is_undecided(member):
        detail = (
            "the sources fall into camps, and nothing showed which camp is right, so the model learned from both and "
            "the error rates are left out. Give some annotated studies with --studies, or train for longer"
        )
        yield Notice(Code.RATES_NOT_LEARNED, detail, member.name)
    for name, own in zip(names, _stuck(member, settings) & spoke, strict=True):
        findings = [finding for finding, is_stuck in zip(member.findings, own, strict=True) if is_stuck]
        if findings:
            detail = (
                f"{name} seems no better than a coin toss for {some_of(findings, NAMED_FINDINGS)}, so those error "
                "rates are left out. Check whether its 0 and 1 are the wrong way round"
            )
            yield Notice(Code.RATE_AT_LIMIT, detail, member.name)
