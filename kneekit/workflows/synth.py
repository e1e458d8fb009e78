"""``kneekit synth``: a synthetic corpus in the competition's layout."""

from pathlib import Path
from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.progress import Progress, no_progress
from kneekit.synth.answers import ExpectedStudy, read_manifest, write_manifest
from kneekit.synth.corpus import write_studies, write_tables
from kneekit.synth.root import check_root, replacing_corpus
from kneekit.synth.settings import CorpusOptions, CorpusSettings

__all__ = ["synthesise"]


def synthesise(
    out: PathLike,
    studies: int,
    *,
    workers: int | None = None,
    progress: Progress = no_progress,
    **options: Unpack[CorpusOptions],
) -> list[ExpectedStudy]:
    """Write phantom studies with their tables, ``truth.csv``, ``reports.csv`` and ``synth-manifest.json``.

    Focal and hard studies also get ``lesions.csv`` and ``joints.csv``, which say where each lesion and joint lies.
    A study's bytes depend on the seed and its number, never on the workers or on how many studies there are.

    Args:
        out: The folder. A corpus written there earlier is replaced once the new one is whole, unless one of its files
            was edited or a study has gained one. That is refused, as is any other folder that holds files.
        studies: The number of training studies.
        workers: The number of processes. By default there is one for each core, or just one for a few studies.
        progress: Called with a title, the studies written and their total.
        **options: ``test_studies`` (a quarter as many by default), and ``annotated``, the training studies that have
            labels in ``train.csv`` (one in twelve). ``seed`` (0), ``size`` (``small`` or ``real``) and ``lesions``
            (``bold``, ``focal`` or ``hard``) decide the knees. ``quirks`` are names from ``kneekit.testing.QUIRKS``,
            and ``syntax`` is every file's transfer syntax. ``omit_rate`` (0.04), ``overcall_rate`` (0.02) and
            ``duplicate_rate`` (0.02) say how often a report leaves a finding out, invents one, or is a normal template.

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
