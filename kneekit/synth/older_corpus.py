"""Telling kneekit's files from the user's in a corpus of release 0.1.0, whose ledger has no entries for DICOM files."""

import json
import tempfile
from pathlib import Path

from kneekit.files.ledger import entries_at, files_at
from kneekit.synth.answers import MANIFEST, ExpectedStudy, read_manifest
from kneekit.synth.corpus import SPLITS, StudyOrder, write_one_study
from kneekit.synth.reporting import ReportNoise
from kneekit.synth.settings import StudyStyle


def entries_from_manifest(root: Path) -> set[str]:
    """The ledger entries of the studies' files as they were written. The manifest must be unchanged.

    The manifest was written last, so a study with nothing newer in it is as it was. Any other study, as in a copy of
    the corpus, is written again in a temporary folder, which gives the same bytes.
    """
    if not (root / MANIFEST).is_file():
        return set()
    settings = json.loads((root / MANIFEST).read_bytes())["settings"]
    finished_ns = (root / MANIFEST).stat().st_mtime_ns
    studies, entries = read_manifest(root), set()
    for split, name in enumerate(SPLITS):
        for number, study in enumerate(study for study in studies if study.folder.parent.name == f"{name}_series"):
            if _is_untouched(study, finished_ns):
                entries |= entries_at(study.folder, root)
                continue
            with tempfile.TemporaryDirectory() as scratch:
                key = (settings["seed"], split, number)
                style = StudyStyle(settings["size"], settings["lesions"], study.quirks, ReportNoise())
                entries |= write_one_study(StudyOrder(Path(scratch), key, style)).ledger_entries
    return entries


def _is_untouched(study: ExpectedStudy, finished_ns: int) -> bool:
    """By the time of the last change of any kind, which also shows an old file that was moved in."""
    # The folder was renamed into place after the manifest was written. If it is older, both are copies.
    if not study.folder.is_dir() or study.folder.stat().st_ctime_ns < finished_ns:
        return False
    listed = {*study.damaged_files, *study.other_files, *(file for stack in study.stacks for file in stack.files)}
    return all(file in listed and file.lstat().st_ctime_ns < finished_ns for file in files_at(study.folder))
