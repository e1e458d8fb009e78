"""Write a synthetic corpus in the competition's layout."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from kneekit.errors import RecipeError, check_choice
from kneekit.files.atomic import PathLike
from kneekit.parallel import ordered_map
from kneekit.progress import Progress, no_progress
from kneekit.synth import corpus
from kneekit.synth.answers import ExpectedStudy, write_manifest
from kneekit.synth.encoding import SYNTAXES
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Size
from kneekit.synth.quirks import resolve_quirks
from kneekit.synth.reporting import ReportNoise
from kneekit.synth.study import check_settings

__all__ = ["synthesise"]

ANNOTATED_ONE_IN = 12
POOL_FROM_STUDIES = {"small": 16, "real": 2}  # fewer are written before a worker has started


def synthesise(
    out: PathLike,
    studies: int,
    *,
    test_studies: int | None = None,
    seed: int = 0,
    size: Size = "small",
    quirks: Iterable[str] = (),
    lesions: LesionStyle = "bold",
    syntax: str = "explicit",
    annotated: int | None = None,
    omit_rate: float = ReportNoise.omit_rate,
    overcall_rate: float = ReportNoise.overcall_rate,
    duplicate_rate: float = ReportNoise.duplicate_rate,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> list[ExpectedStudy]:
    """Write phantom studies with their reports and tables, ``truth.csv`` and ``manifest.json``.

    There are a quarter as many test studies as training ``studies``, and one training study in twelve is
    ``annotated``, unless these are given. A study's bytes depend on the seed and its number, never on the workers or
    on how many studies there are. A corpus written to ``out`` earlier is replaced; any other folder that holds files
    is refused. Returns the right answers, as in the manifest, the training studies first.
    """
    test_studies = max(1, round(studies / 4)) if test_studies is None else test_studies
    annotated = math.ceil(studies / ANNOTATED_ONE_IN) if annotated is None else annotated
    if studies < 1 or test_studies < 0:
        raise RecipeError(
            f"{studies} training and {test_studies} test studies were asked for. Ask for at least 1 and 0."
        )
    if not 0 <= annotated <= studies:
        raise RecipeError(f"annotated is {annotated}. Give a number from 0 to the {studies} training studies.")
    check_settings(seed, size, lesions)
    check_choice("syntax", syntax, list(SYNTAXES))
    names = resolve_quirks([*resolve_quirks(quirks), *([] if syntax == "explicit" else [syntax])])
    noise = ReportNoise(omit_rate, overcall_rate, duplicate_rate)
    root = Path(out)
    corpus.check_root(root, studies + test_studies, size)

    jobs = [
        corpus.Job(root, (seed, split, number), size, lesions, names, noise)
        for split, count in enumerate((studies, test_studies))
        for number in range(count)
    ]
    corpus.clear_root(root, jobs)
    if workers is None and len(jobs) < POOL_FROM_STUDIES[size]:
        workers = 1
    written = []
    for result in ordered_map(corpus.run_job, jobs, workers):
        written.append(result)
        progress("Writing studies", len(written), len(jobs))
    corpus.write_tables(root, written[:studies], written[studies:], annotated)
    answers = [study for study, _ in written]
    write_manifest(root, {"seed": seed, "size": size, "lesions": lesions, "quirks": names, **asdict(noise)}, answers)
    return answers
