"""What a table of predictions records of each study, so that a later ``--update`` can tell what is left to do."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from kneekit.cache.identity import discreet_digest
from kneekit.cache.pseudonyms import pseudonyms
from kneekit.files.checksums import short_hash
from kneekit.files.walk import Withheld, list_files
from kneekit.imaging.corrections import Corrections
from kneekit.inference.replica import Predicted
from kneekit.notices import Code, Notice
from kneekit.packages.manifest import pixel_hashes
from kneekit.stacks.reader import READING_RULES
from kneekit.tables.sidecar import Sidecar, StudyRecord


def model_digest(sidecar: Sidecar) -> str:
    """Stands for what gives a table's scores their meaning: the members, how they read a study, and the calibration."""
    settings: dict[str, Any] = sidecar.settings
    members = [
        [member["sha256"], *(settings.get(key) or member["recipe"]["predict"][key] for key in ("groups", "average"))]
        for member in settings["members"].values()
    ]
    return short_hash(json.dumps([sorted(members), settings["combine"], sidecar.calibration], sort_keys=True))


class Recorder:
    """Makes the records of one run."""

    def __init__(self, model: str, arithmetic: str, corrections: Mapping[str, Corrections], key: bytes) -> None:
        self.model, self._arithmetic, self._corrections, self._key = model, arithmetic, corrections, key
        self.records: dict[str, StudyRecord] = {}

    def request(self, uid: str) -> str:
        """Stands for everything but a study's files that decides its scores."""
        asked = [self.model, self._arithmetic, READING_RULES, self._corrections_of(uid)]
        return short_hash(json.dumps(asked, sort_keys=True))

    def add(self, study: Predicted, notices: Sequence[Notice]) -> None:
        decoded, images = study.decoded, study.decoded.images.values()
        may_pass = any(isinstance(notice, Withheld) or notice.code == Code.HURRIED for notice in notices)
        may_pass |= study.out_of_memory and not study.predictions
        self.records[decoded.uid] = StudyRecord(
            model=self.model,
            request=self.request(decoded.uid),
            source="" if may_pass else decoded.trace.digest,
            stamps=decoded.trace.stamps,
            corrections=self._corrections_of(decoded.uid),
            images=decoded.image_count,
            slots=sum(len(own.slots) for own in images),
            slices=sum(origin.n_slices for own in images for origin in own.slots.values()),
            patients=sorted(name for key in decoded.patient_keys for name in pseudonyms(key, [self._key])),
            scans=sorted(pixel_hashes(key for own in images for key in own.content_keys)),
            notices=[notice.shareable(decoded.uid) for notice in notices],
        )

    def _corrections_of(self, uid: str) -> dict[str, dict[str, str]]:
        edits = asdict(self._corrections.get(uid, Corrections()))
        return {kind: {stack: str(value) for stack, value in own.items()} for kind, own in edits.items() if own}


def failed_folders(notices: Sequence[Notice]) -> dict[str, Notice]:
    """The notices of folders that are too damaged to give a study's UID, each under a digest of its files."""
    found: dict[str, Notice] = {}
    for notice in notices:
        if notice.code == Code.STUDY_FAILED:
            digest = discreet_digest(list_files(notice.where)[0], None, ())
            while digest in found:  # folders of empty files can be alike
                digest = short_hash(digest)
            found[digest] = notice
    return found
