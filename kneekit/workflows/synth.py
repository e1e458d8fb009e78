"""``kneekit synth``: a synthetic corpus in the competition's layout."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from kneekit.errors import OutputError, check_choice
from kneekit.files.atomic import PathLike
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.synth import corpus
from kneekit.synth.answers import ExpectedStudy, read_manifest, write_manifest
from kneekit.synth.encoding import SYNTAXES
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size
from kneekit.synth.quirks import resolve_quirks
from kneekit.synth.reporting import ReportNoise
from kneekit.synth.root import check_root, replacing_corpus
from kneekit.synth.study import check_style, whole_number

__all__ = ["synthesise"]

ANNOTATED_ONE_IN = 12
MAX_STUDIES = 10**7 - 1  # in a split: an accession number has seven digits for them
POOL_FROM_STUDIES = {"small": 16, "real": 2}  # fewer are written before a worker has started


def synthesise(
    out: PathLike,
    studies: int,
    *,
    test_studies: int | None = None,
    seed: int = 0,
    size: Size = "small",
    quirks: Iterable[str] | str = (),
    lesions: LesionStyle = "bold",
    syntax: str = "explicit",
    annotated: int | None = None,
    omit_rate: float = ReportNoise.omit_rate,
    overcall_rate: float = ReportNoise.overcall_rate,
    duplicate_rate: float = ReportNoise.duplicate_rate,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> list[ExpectedStudy]:
    """Write phantom studies with their tables, ``truth.csv``, ``reports.csv`` and ``synth-manifest.json``.

    There are a quarter as many test studies as training ``studies``, and one training study in twelve is
    ``annotated``, unless these are given. A study's bytes depend on the seed and its number, never on the workers or
    on how many studies there are. A corpus written to ``out`` earlier is replaced once the new one is whole, unless
    one of its files was edited or a study has gained one. That is refused, as is any other folder that holds files.
    Returns the right answers, as in the manifest, the training studies first.
    """
    seed = whole_number("seed", seed)
    studies, test_studies, annotated = _counts(studies, test_studies, annotated)
    check_style(size, lesions)
    check_choice("syntax", syntax, list(SYNTAXES))
    names = resolve_quirks([*resolve_quirks(quirks), *([] if syntax == "explicit" else [syntax])])
    noise = ReportNoise(float(omit_rate), float(overcall_rate), float(duplicate_rate))
    root, total = Path(out), studies + test_studies
    check_root(root, total, size)
    if workers is None and total < POOL_FROM_STUDIES[size]:
        workers = 1

    keys = [(seed, split, number) for split, count in enumerate((studies, test_studies)) for number in range(count)]
    with replacing_corpus(root, map(corpus.folder_name, keys)) as (staging, record):
        jobs = (corpus.Job(staging, key, size, lesions, names, noise) for key in keys)
        written = []
        # Closed here, so that no worker outlives the staging folder.
        with closing(ordered_map(corpus.run_job, jobs, workers, _crashed)) as results:
            for result in results:
                written.append(result)
                record(result.ledger_entries)
                progress("Writing studies", len(written), total)
        corpus.write_tables(staging, written[:studies], written[studies:], annotated)
        settings = {"seed": seed, "size": size, "lesions": lesions, "quirks": names, **asdict(noise)}
        write_manifest(staging, settings, [each.study for each in written])
    return read_manifest(root)


def _crashed(job: corpus.Job) -> NoReturn:
    raise OutputError(f"{job.name}: two workers died writing it, as when memory runs out. Try fewer --workers.")


def _counts(studies: int, test_studies: int | None, annotated: int | None) -> tuple[int, int, int]:
    studies = whole_number("studies", studies, 1, MAX_STUDIES)
    if test_studies is None:
        test_studies = max(1, round(studies / 4))
    if annotated is None:
        annotated = math.ceil(studies / ANNOTATED_ONE_IN)
    return (
        studies,
        whole_number("test_studies", test_studies, most=MAX_STUDIES),
        whole_number("annotated", annotated, most=studies),
    )
