"""Accounting for every study of a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kneekit.errors import DataError
from kneekit.notices import Code, Notice, Status, plain_reasons


@dataclass
class Tally:
    """What became of every study of a run, and every notice."""

    status: dict[str, Status] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    reasons: dict[str, list[str]] = field(default_factory=dict)
    """Why each study that is not ``ok`` has its status, in plain words that may be stored."""
    _study_of: dict[str, str] = field(default_factory=dict, repr=False)
    """The study behind each place that a notice names."""

    def add(self, uid: str, notices: Iterable[Notice]) -> None:
        own = [notice.of_study(uid) for notice in notices]
        self.status[uid] = Status.of(own)
        if self.status[uid] is not Status.OK:
            self.reasons[uid] = plain_reasons(uid, own)
        self.notices += own
        self._study_of |= {notice.where: uid for notice in own}

    def shareable_notices(self) -> list[Notice]:
        """The notices for a sidecar, in which a file is known only by its study."""
        return [notice.shareable(self._study_of.get(notice.where, "")) for notice in self.notices]

    def count(self, status: Status) -> int:
        return sum(value is status for value in self.status.values())

    @property
    def failed(self) -> int:
        """Failed studies, those whose UID could not even be read included."""
        return sum(notice.code == Code.STUDY_FAILED for notice in self.notices)

    def require_any(self, data: object) -> None:
        """A run in which every study failed has no result."""
        if self.count(Status.FAILED) == len(self.status):
            first = next((notice for notice in self.notices if notice.code == Code.STUDY_FAILED), "there is none")
            raise DataError(
                f"{data}: all {len(self.status)} studies failed, such as {first}. "
                "`kneekit scan` shows what the files hold."
            )
