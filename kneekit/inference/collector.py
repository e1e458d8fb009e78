"""What a prediction run has found so far, and the table that it comes to."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from pydantic import JsonValue

from kneekit.findings import FINDINGS
from kneekit.inference.budget import Workload
from kneekit.inference.calibrating import RunCalibration
from kneekit.inference.ensemble import combine_members
from kneekit.inference.patients import patient_groups
from kneekit.inference.replica import Predicted
from kneekit.inference.strangers import StrangerWatch
from kneekit.notices import Code, Notice, Status
from kneekit.packages.held_out import locked_among
from kneekit.packages.manifest import Member, findings_of, study_hashes
from kneekit.recipe import ImageSettings
from kneekit.scoring.ranks import Combine, filled_in
from kneekit.stacks.errors import failure
from kneekit.tables.cells import matching_name
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Sidecar
from kneekit.tally import Tally
from kneekit.vocabulary import Side


class PredictionCollector:
    """Each member's probabilities for each study, with the study's status and notices."""

    def __init__(self, members: Sequence[Member], uids: list[str], tally: Tally, calibration: RunCalibration) -> None:
        self.members, self.uids, self.tally, self._calibration = members, uids, tally, calibration
        self._by_member: dict[str, dict[str, list[float]]] = {member.name: {} for member in members}
        self._windows_read: dict[str, JsonValue] = {}
        learned = [name for member in members for name in member.findings if name not in member.unlearned]
        self._unlearned = [name for name in findings_of(members) if matching_name(name, learned) is None]
        self._seen = {member.name: member.seen_hashes() for member in members}
        self._in_sample: list[str] = []
        self._strangers = StrangerWatch(members)
        self._sides: dict[str, Side] = {}
        self._patient_keys: dict[str, tuple[str, ...]] = {}

    def add(self, study: Predicted, full_workload: Workload) -> None:
        uid = study.decoded.uid
        for name, prediction in study.predictions.items():
            # A list, because each small array that is kept would split a large block of the heap for good.
            self._by_member[name][uid] = prediction.probabilities.tolist()
        self._windows_read[uid] = {name: len(prediction.windows) for name, prediction in study.predictions.items()}
        sides = {own.side for own in study.decoded.images.values()}
        if sides:
            self._sides[uid] = sides.pop() if len(sides) == 1 else Side.UNKNOWN
        content_keys = {settings: own.content_keys for settings, own in study.decoded.images.items()}
        self._patient_keys[uid] = (*study.decoded.patient_keys, *chain(*content_keys.values()))
        if self._was_trained_on(study, content_keys):
            self._in_sample.append(uid)
        self.tally.add(uid, self._study_notices(study, full_workload))

    def finish(self, data: object, *, needs_result: bool = True) -> None:
        """Account for the studies that were never reached. A run that tried them all and scored none has no result."""
        unreached = self.uids[len(self.tally.status) :]
        for uid in unreached:
            self.tally.add(uid, [failure(uid, "the time budget ran out before it was read")])
        if needs_result and not unreached:
            self.tally.require_any(data)
        self.tally.notices += self._strangers.batch_notices()
        marked = "was trained on, so its row is marked and will not be evaluated or blended"
        self.tally.notices += [Notice(Code.IN_SAMPLE, marked, uid) for uid in self._in_sample]
        unlearned = "the package has not learned it, so it gets no scores"
        self.tally.notices += [Notice(Code.UNLABELLED_FINDING, unlearned, finding) for finding in self._unlearned]

    def table(self, combine: Combine, settings: dict[str, JsonValue], *, for_competition: bool) -> LabelTable:
        """Blank where nothing was scored, unless it is a submission: the competition's twelve findings, filled in."""
        scores = self._calibration.applied(combine_members(self.members, self._by_member, self.uids, combine))
        is_submission = for_competition and all(member.has_findings(FINDINGS) for member in self.members)
        if is_submission:
            scores = LabelTable(scores).with_findings(FINDINGS).scores
        members: dict[str, JsonValue] = {
            member.name: {"sha256": member.sha256, "recipe": member.recipe.shareable().model_dump(mode="json")}
            for member in self.members
        }
        sidecar = Sidecar(
            made_by="predict",
            values="ranks" if combine == "rank" else "probabilities",
            settings=settings | {"members": members},
            holds_predictions=True,
            in_sample=self._in_sample,
            trained_on=sorted({study for member in self.members for study in member.trained_on}),
            test_set=locked_among(self.uids, self.members),
            patient_groups=patient_groups(self._patient_keys),
            unscored=list(scores.index[scores.isna().all(axis=1)]),
            unscored_findings=self._unlearned,
            status=self.tally.status,
            reasons=self.tally.reasons,
            sides=self._sides,
            windows_read=self._windows_read,
            notices=[notice for notice in self.tally.shareable_notices() if notice.code != Code.IN_SAMPLE],
            **self._calibration.marks(self.uids),
        )
        return LabelTable(filled_in(scores) if is_submission else scores, sidecar=sidecar)

    def _was_trained_on(self, study: Predicted, content_keys: Mapping[ImageSettings, tuple[str, ...]]) -> bool:
        """By any member that scored it, under this UID or another."""
        hashes = {settings: study_hashes(study.decoded.uid, keys) for settings, keys in content_keys.items()}
        scored_by = (member for member in self.members if member.name in study.predictions)
        return any(hashes[member.recipe.image] & self._seen[member.name] for member in scored_by)

    def _study_notices(self, study: Predicted, full_workload: Workload) -> Iterator[Notice]:
        decoded, uid = study.decoded, study.decoded.uid
        yield from decoded.notices
        if Status.of(decoded.notices) is Status.FAILED or decoded.shows_another_part:
            return
        asked = [
            member for member in self.members[: len(study.workload.groups)] if member.recipe.image in decoded.images
        ]
        if not study.predictions:
            no_memory = "the device ran out of memory on it, even a window at a time"
            yield failure(
                uid, no_memory if study.out_of_memory else "no member of the package gave a finite answer for it"
            )
        elif len(study.predictions) < len(asked):
            yield Notice(Code.MEMBERS_SKIPPED, "some members gave no finite answer for it", uid)
        if study.predictions:
            yield from self._strangers.study_notices(decoded)
        if study.workload != full_workload:
            yield Notice(Code.HURRIED, "was read by fewer windows or members, to keep to the time budget", uid)
        if study.out_of_memory and study.predictions:
            yield Notice(Code.OUT_OF_MEMORY, "did not fit in the device's memory, and was read in smaller pieces", uid)
        if any(prediction.redone_in_fp32 for prediction in study.predictions.values()):
            yield Notice(Code.REDONE_IN_FP32, "overflowed in half precision, and was read again", uid)
