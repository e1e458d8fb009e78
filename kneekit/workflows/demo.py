"""``kneekit demo``: the whole pipeline on phantom knees, offline, on a CPU."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kneekit.cache.store import open_cache
from kneekit.cache.survey import survey
from kneekit.errors import count_of
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import write_page
from kneekit.models.study_prediction import StudyPrediction
from kneekit.notices import Notice
from kneekit.plots.attention import attention_by_slot
from kneekit.plots.page import Section, render_page
from kneekit.plots.qc import qc_sections
from kneekit.plots.results import roc_charts, score_section
from kneekit.progress import Progress, no_progress
from kneekit.recipe import Overrides, load_recipe
from kneekit.scoring.auc import Scorecard
from kneekit.tables.label_files import read_labels
from kneekit.training.page import run_sections
from kneekit.workflows.cache import build_cache
from kneekit.workflows.demo_folder import claim_folder, clear_results, recording
from kneekit.workflows.evaluate import evaluate
from kneekit.workflows.labels import labels
from kneekit.workflows.predict import predict
from kneekit.workflows.synth import synthesise
from kneekit.workflows.train import train

CAVEAT = "These are synthetic knees: the figure shows that the pipeline works, and says nothing about real ones."


@dataclass(frozen=True)
class DemoResult:
    card: Scorecard
    """The unseen studies against the planted truth."""
    report: Path
    seconds: float
    notices: list[Notice]
    """What stood in the way, and was moved aside."""


def demo(
    folder: PathLike = "demo",
    *,
    seed: int = 0,
    studies: int = 600,
    test_studies: int = 150,
    overrides: Overrides = (),
    workers: int | None = None,
    progress: Progress = no_progress,
    on_step: Callable[[str], None] = lambda command: None,
) -> DemoResult:
    """Run the whole pipeline on synthetic knees: make studies, label and cache them, train, predict and score.

    An earlier demo in ``folder`` is replaced. A result that you have changed is moved aside, and if you have changed
    the data, the call is refused.

    Args:
        folder: Where everything is written.
        seed: The seed of the random numbers, for both the studies and the training.
        studies: The number of studies to train on.
        test_studies: The number of further studies to score the model on.
        overrides: Changes to the recipe ``tiny``.
        workers: The number of worker processes. The default is one for each core, and 1 works in this process.
        progress: Called with a task's name, the steps done and the steps in all.
        on_step: Called before each step, with the command line that would do the same.

    Returns:
        The unseen studies' AUCs, in ``.card``, and the path of the page that shows them, in ``.report``.

    Example:
        >>> kneekit.demo("demo").card.macro_auc
    """
    started, root = time.perf_counter(), Path(folder)
    recipe = load_recipe(load_recipe("tiny", {"train.seed": seed}), overrides)
    claim_folder(root)
    data, table, cache, package, out = (root / n for n in ("data", "labels.csv", "cache", "package", "submission.csv"))

    on_step(f"synth {data} --studies {studies} --test-studies {test_studies} --seed {seed}")
    synthesise(data, studies, test_studies=test_studies, seed=seed, workers=workers, progress=progress)
    notices = clear_results(root)
    on_step(f"labels {data / 'train.csv'} --out {table}")
    with recording(root, table):
        labels(data / "train.csv", table, progress=progress)
    on_step(f"cache {data} --out {cache} --recipe tiny --set train.seed={seed}")
    with recording(root, cache):
        build_cache(data, cache, recipe=recipe, workers=workers, progress=progress)
    on_step(f"train {cache} --labels {table} --studies {data / 'train.csv'} --out {package}")
    with recording(root, package):
        trained = train(cache, package, labels=table, studies=data / "train.csv", progress=progress)
    on_step(f"predict {data} --package {package} --out {out}")
    predictions: list[StudyPrediction] = []
    with recording(root, out):
        predicted = predict(
            data,
            package,
            out,
            workers=workers,
            progress=progress,
            on_study=lambda _, own: predictions.extend(own.values()),
        ).table
    on_step(f"evaluate {out} --truth {data / 'truth.csv'}")
    truth = read_labels(data / "truth.csv")
    card = evaluate(predicted, truth).card

    opened = open_cache(cache)
    unseen = (
        f"{count_of(card.studies, 'study', 'studies')} with no part in training, measured against the planted truth."
    )
    attention = "Each finding's mean attention to a slot, in the unseen studies that have the slot."
    sections = [
        score_section("Unseen studies", unseen, card, roc_charts(predicted.scores, truth.scores)),
        *run_sections(trained.run, trained.notices),
        Section("Attention", attention, attention_by_slot(predictions, recipe.image.slot_names)),
        *qc_sections(opened, survey(opened, progress), (), sheets=3),
    ]
    score = "undefined" if card.macro_auc is None else f"{card.macro_auc:.3f}"
    lead = f"Macro AUC {score} on {card.studies} unseen studies, with labels read from {studies} reports. {CAVEAT}"
    report = root / "report.html"
    with recording(root, report):
        notices += write_page(report, render_page("kneekit demo", lead, sections).encode())
    return DemoResult(card, report, time.perf_counter() - started, notices)
