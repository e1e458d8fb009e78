"""The score table: ordered rules that turn a claim's features into a state and a score."""

from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from kneekit.errors import did_you_mean, some_of
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, State
from kneekit.reports.datafiles import read_toml
from kneekit.reports.grammar.parsing import FEATURES

BUILT_IN_SCORES = Path(__file__).with_name("scores.toml")
CACHED_CLAIMS = 2**14

Fraction = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Rule(_Strict):
    name: str
    when: str = ""
    """Conditions with spaces between, which must all hold. ``a|b`` wants either feature, and ``!a|b`` neither."""
    from_mm: float = Field(default=0, ge=0)
    """The claim must give a size of at least this."""
    state: State
    """``silent`` drops the claim."""
    score: Fraction = 0
    yields_to: list[str] = []
    """Rules that say the same thing more exactly. If one fires for the same finding, this one is set aside."""

    @field_validator("when")
    @classmethod
    def _known_features(cls, when: str) -> str:
        for feature in (name for condition in when.split() for name in condition.removeprefix("!").split("|")):
            if feature not in FEATURES:
                raise ValueError(f"'{feature}' is not a feature.{did_you_mean(feature, FEATURES)}")
        return when

    @model_validator(mode="after")
    def _has_a_score(self) -> Self:
        if self.state is not State.SILENT and "score" not in self.model_fields_set:
            raise ValueError(f"the rule '{self.name}' has no score")
        return self

    @property
    def conditions(self) -> list[tuple[frozenset[str], bool]]:
        """Sets of features, each with whether the claim must have none of them."""
        return [(frozenset(word.removeprefix("!").split("|")), word[0] == "!") for word in self.when.split()]


class Group(_Strict):
    findings: list[str]
    rules: list[Rule]

    @model_validator(mode="after")
    def _known_rules(self) -> Self:
        names = {rule.name for rule in self.rules}
        for name in (name for rule in self.rules for name in rule.yields_to if name not in names):
            raise ValueError(f"'{name}' in yields_to is not a rule of this group.{did_you_mean(name, names)}")
        return self


class Confidence(_Strict):
    present: Fraction
    minor: Fraction
    uncertain: Fraction
    absent: Fraction


class Raise(_Strict):
    """A silent finding whose prior climbs towards ``up_to`` with the score of another that the report states."""

    finding: str
    by: str
    up_to: Fraction


class ScoreTable(_Strict):
    """Load one with :func:`load_scores`."""

    hedged: Fraction
    """The most that a hedged claim scores."""
    repeated: Fraction
    """The share of its distance from 1 that a present finding gains when a second sentence also asserts it."""
    confidence: Confidence
    silent: dict[str, Fraction]
    raised: list[Raise] = []
    group: list[Group]

    @model_validator(mode="after")
    def _covers_the_findings(self) -> Self:
        grouped = [finding for group in self.group for finding in group.findings]
        for name in (*grouped, *self.silent, *(name for rule in self.raised for name in (rule.finding, rule.by))):
            if name not in FINDINGS:
                raise ValueError(f"'{name}' is not a finding.{did_you_mean(name, FINDINGS)}")
        if lacking := [name for name in FINDINGS if grouped.count(name) != 1 or name not in self.silent]:
            raise ValueError(f"give {some_of(lacking)} one score under [silent] and a place in exactly one [[group]]")
        return self

    @cached_property
    def tested_features(self) -> frozenset[str]:
        """Those that some rule asks about."""
        return frozenset().union(*[decider.tested for decider in self._deciders.values()])

    @cached_property
    def _deciders(self) -> dict[str, "_Decider"]:
        deciders = [_Decider(group.rules) for group in self.group]
        return {name: decider for group, decider in zip(self.group, deciders, strict=True) for name in group.findings}

    def rule_for(self, finding: str, features: set[str], size_mm: float) -> Rule | None:
        """The first rule that a claim meets, or None if none does or it drops the claim."""
        decider = self._deciders[finding]
        claim = decider.tested.intersection(features), size_mm if decider.tests_size else 0.0
        if claim in decider.fired:
            return decider.fired[claim]
        rule = decider.first_rule(*claim)
        if len(decider.fired) < CACHED_CLAIMS:
            decider.fired[claim] = rule
        return rule


class _Decider:
    """The rules of one group, ready to be tried."""

    def __init__(self, rules: list[Rule]) -> None:
        self.rules = [(rule.conditions, rule) for rule in rules]
        self.tested = frozenset(name for conditions, _ in self.rules for names, _ in conditions for name in names)
        self.tests_size = any(rule.from_mm for rule in rules)
        self.fired: dict[tuple[frozenset[str], float], Rule | None] = {}
        """The answers so far. Reports say the same few things again and again."""

    def first_rule(self, features: frozenset[str], size_mm: float) -> Rule | None:
        for conditions, rule in self.rules:
            for wanted, none in conditions:
                if wanted.isdisjoint(features) != none:
                    break
            else:
                if size_mm >= rule.from_mm:
                    return None if rule.state is State.SILENT else rule
        return None


def load_scores(path: PathLike | None = None) -> ScoreTable:
    """Load a score table: the rules that give each wording its state and score.

    Args:
        path: A TOML file in the form of ``kneekit/reports/scores.toml``, which is the default.

    Returns:
        What :func:`read_report` takes as ``scores``.

    Example:
        >>> read_report("Small effusion.", scores=load_scores("my_scores.toml"))["Effusion"].score
    """
    return _built_in() if path is None else read_toml(path, ScoreTable, "score table")


@cache
def _built_in() -> ScoreTable:
    return load_scores(BUILT_IN_SCORES)
