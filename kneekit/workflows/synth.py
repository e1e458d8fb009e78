"""``kneekit synth``: a synthetic corpus in the competition's layout."""

from pathlib import Path
from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.progress import Progress, no_progress
from kneekit.synth.answers import ExpectedStudy, read_manifest, write_manifest
from kneekit.synth.corpus import write_studies, write_tables
from kneekit.synth.root import check_root, replacing_corpus
from kneekit.synth.settings import CorpusOptions, CorpusSettings


def synthesise(
    out: PathLike,
    studies: int,
    *,
    workers: int | None = None,
    progress: Progress = no_progress,
    **options: Unpack[CorpusOptions],
) -> list[ExpectedStudy]:
    """Make synthetic knee studies and reports with known findings, in the competition's layout.

    The folder also gets ``truth.csv`` with the true findings, ``reports.csv`` for trying ``link``, and
    ``synth-manifest.json``, which says how every series should be read. With focal or hard lesions, ``lesions.csv`` and
    ``joints.csv`` say where each lesion and joint lies.

    A study's bytes depend on the seed and its number, never on the workers or on how many studies there are.

    Args:
        out: The folder to write. Synthetic data that is already there is replaced once the new data is complete. A
            folder that holds other files, or edited ones, is refused.
        studies: The number of training studies.
        workers: The number of processes. By default there is one for each core, or just one for a few studies.
        progress: Called with a task's name, the steps done and the steps in all.
        **options: The other options of ``kneekit synth``.

            - ``test_studies`` is the number of test studies. The default is a quarter of ``studies``.
            - ``annotated`` is the number of training studies whose true labels are in ``train.csv``. The default is one
              in twelve.
            - ``seed`` is the seed of the random numbers. The default is 0.
            - ``size`` is ``"small"``, the default, or ``"real"`` for images as large as a scanner's.
            - ``lesions`` is ``"bold"``, the default, or ``"focal"`` or ``"hard"`` for findings that are harder to see.
            - ``quirks`` are oddities of real scanners to add, by their names in ``kneekit.testing.QUIRKS``.
            - ``syntax`` is the DICOM transfer syntax of every file.
            - ``omit_rate`` (0.04), ``overcall_rate`` (0.02) and ``duplicate_rate`` (0.02) say how often a report leaves
              a finding out, invents one, or is a standard normal report.

    Returns:
        The right answers, as in the manifest, the training studies first.

    Example:
        >>> studies = kneekit.synthesise("data", 40, seed=1, quirks=["dixon"])
        >>> studies[0].truth["ACL"]
    """
    settings, root = CorpusSettings.from_options(studies, **options), Path(out)
    check_root(root, settings)
    with replacing_corpus(root, settings) as (staging, record):
        written = write_studies(staging, settings, workers, progress)
        for each in written:
            record(each.ledger_entries)
        write_tables(staging, written, settings)
        write_manifest(staging, settings.for_manifest(), [each.study for each in written])
    return read_manifest(root)
