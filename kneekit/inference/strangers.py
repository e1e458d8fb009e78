"""Telling the studies, and the batches, that are unlike what the members were trained on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kneekit.inference.feed import Decoded
from kneekit.notices import Code, Notice
from kneekit.packages.manifest import Member
from kneekit.packages.summary import closest

# One in ten sound studies is unusual. Of six from a known scanner, five are so by chance in under 1 batch of 10,000.
SMALLEST_BATCH = 6
SHIFTED_SHARE = 0.75


class StrangerWatch:
    """Compares each study of a run with the members' summaries. A member without any has no say."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._summaries = [(member.recipe.image, summary) for member in members for summary in member.summaries]
        self._unusual_by_scanner: dict[str, list[bool]] = defaultdict(list)

    def study_notices(self, study: Decoded) -> list[Notice]:
        """A study that is like the training studies of any member gets none."""
        found = [summary.compare(study.traits[image]) for image, summary in self._summaries if image in study.traits]
        if not found:
            return []
        comparison = closest(found)
        self._unusual_by_scanner[next(iter(study.images.values())).scanner].append(comparison.is_unusual)
        if not comparison.differences:
            return []
        detail = f"is unlike the training studies: {'; '.join(comparison.differences)}"
        return [Notice(Code.UNLIKE_TRAINING, detail, study.uid)]

    def batch_notices(self) -> list[Notice]:
        """One for each scanner whose studies have shifted or, failing that, one for all the studies together."""
        named = {scanner: unusual for scanner, unusual in self._unusual_by_scanner.items() if scanner}
        everything = [each for unusual in self._unusual_by_scanner.values() for each in unusual]
        by_scanner = [notice for name in sorted(named) for notice in _shift("this scanner's batch", named[name], name)]
        return by_scanner or list(_shift("the whole batch", everything))


def _shift(batch: str, unusual: Sequence[bool], scanner: str = "") -> Iterator[Notice]:
    if len(unusual) >= SMALLEST_BATCH and sum(unusual) >= SHIFTED_SHARE * len(unusual):
        detail = f"{batch} has shifted: {sum(unusual)} of its {len(unusual)} studies lie where few training studies do"
        yield Notice(Code.SCANNER_SHIFT, detail, scanner)
