"""Each source's sensitivity and specificity, and which source is the weakest."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from kneekit.errors import some_of
from lab.fusion.beyond_chance import WithInterval


@dataclass(frozen=True)
class Accuracy:
    """Of a source's votes; the items on which it abstains do not count. A rate with no data behind it is None."""

    sensitivity: WithInterval | None = None
    specificity: WithInterval | None = None

    @property
    def youden(self) -> WithInterval | None:
        """Youden's J, their sum less 1: it is 1 for a flawless source, and 0 for one that guesses."""
        first, second = self.sensitivity, self.specificity
        if first is None or second is None:
            return None
        value = first.value + second.value - 1
        if first.low is None or first.high is None or second.low is None or second.high is None:
            return WithInterval(value)
        below = math.hypot(first.value - first.low, second.value - second.low)
        return WithInterval(
            value, value - below, value + math.hypot(first.high - first.value, second.high - second.value)
        )


@dataclass(frozen=True)
class SourceAccuracy:
    overall: Accuracy
    """Over all its votes."""
    findings: dict[str, Accuracy]
    """By finding or, where there are more than two classes, by class against the rest."""


@dataclass(frozen=True)
class Accuracies:
    basis: Literal["annotations", "estimated", "unknown"]
    note: str
    """Where the figures come from, and how far they can be trusted."""
    sources: dict[str, SourceAccuracy]

    @property
    def ranked(self) -> list[tuple[str, WithInterval]]:
        """The sources whose Youden's J is known, with it, the weakest first."""
        known = [(name, youden) for name, own in self.sources.items() if (youden := own.overall.youden)]
        return sorted(known, key=lambda pair: pair[1].value)

    @property
    def weakest_first(self) -> list[str]:
        """All the sources. Those that cannot be ranked come last."""
        return list(dict.fromkeys([*(name for name, _ in self.ranked), *self.sources]))

    @property
    def weakest(self) -> str | None:
        """None if under two sources can be ranked, or if all are level."""
        ranked = self.ranked
        return ranked[0][0] if ranked and ranked[0][1].value < ranked[-1][1].value else None

    @property
    def rivals(self) -> list[str]:
        """The sources that the data do not show to be better than the weakest."""
        ranked = self.ranked
        return [name for name, youden in ranked[1:] if not _is_clearly_above(youden, ranked[0][1])]

    @property
    def weakest_by_finding(self) -> dict[str, str]:
        """For each finding or class, the source with the lowest Youden's J, unless all that have one are level."""
        youden: dict[str, dict[str, float]] = {}
        for source, own in self.sources.items():
            for name, accuracy in own.findings.items():
                if accuracy.youden:
                    youden.setdefault(name, {})[source] = accuracy.youden.value
        return {name: min(own, key=own.__getitem__) for name, own in youden.items() if len(set(own.values())) > 1}

    @property
    def verdict(self) -> str:
        if self.weakest is None:
            return "No source is weaker than another." if len(self.ranked) > 1 else "The weakest source is unknown."
        own = self.sources[self.weakest].overall
        assert own.sensitivity and own.specificity  # or it would not be ranked
        rates = f"a sensitivity of {own.sensitivity.value:.2f} and a specificity of {own.specificity.value:.2f}"
        if self.ranked[0][1].low is None:
            return f"The weakest source seems to be {self.weakest}, with {rates}, but no interval backs that."
        if self.rivals:
            doubt = f"It is not clearly worse than {some_of(self.rivals)}"
            return f"The weakest source may be {self.weakest}, with {rates}. {doubt}."
        return f"The weakest source is {self.weakest}, with {rates}."

    def as_json(self) -> dict[str, object]:
        def figures(accuracy: Accuracy) -> dict[str, object]:
            return asdict(accuracy) | {"youden": asdict(accuracy.youden) if accuracy.youden else None}

        return {
            "weakest": self.weakest,
            "not_clearly_better": self.rivals if self.weakest else [],
            "weakest_by_finding": self.weakest_by_finding,
            "verdict": self.verdict,
            "basis": self.basis,
            "note": self.note,
            "accuracy": {
                source: figures(own.overall)
                | {"findings": {name: figures(each) for name, each in own.findings.items()}}
                for source, own in self.sources.items()
            },
        }


def _is_clearly_above(better: WithInterval, worse: WithInterval) -> bool:
    """By Newcombe's interval of a difference. Sources tend to err on the same items, which only makes it cautious."""
    if better.low is None or worse.high is None:
        return False
    return better.value - worse.value > math.hypot(better.value - better.low, worse.high - worse.value)


def questions_of(finding: str, classes: Sequence[str]) -> dict[str, int]:
    """What to call each class that is set against the rest. Of two classes, only the second is."""
    if len(classes) == 2:
        return {finding: 1}
    return {f"{finding}: {name}" if finding else name: label for label, name in enumerate(classes)}
