"""A run's page: what was run, on which studies, and how it scored. It names studies, so it lies in ``PACKAGE.runs``."""

import json
import platform
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from kneekit.errors import OutputError, count_of, some_ids, some_of
from kneekit.files.outputs import make_room, write_page
from kneekit.notices import Code, Notice, by_code
from kneekit.packages.runs import runs_folder
from kneekit.plots.page import Section, render_page
from kneekit.plots.results import LearningCurve, auc_in_words, learning_charts, roc_charts, score_section
from kneekit.recipe import DEFAULT_RECIPE, Recipe, built_in_recipes, differences, load_recipe
from kneekit.tables.folds_file import NEVER_HELD_OUT
from kneekit.training.summary import RunStudies, RunSummary
from kneekit.version import __version__

LATEST_PAGE = "report.html"
NAMED_STUDIES = 5  # for each reason


def write_run_page(package: Path, run: RunSummary, notices: Sequence[Notice]) -> tuple[Path | None, list[Notice]]:
    """Write the page under the run's name and as the latest. The caller holds the manifest's lock.

    The members are safe in the package by now, so whatever goes wrong here is only a notice.
    """
    own, latest = (runs_folder(package) / name for name in (f"{run.name}.{LATEST_PAGE}", LATEST_PAGE))
    moved: list[Notice] = []
    try:
        content = render_page(f"Training run {run.name}", run_lead(run), run_sections(run, notices)).encode()
        for path in (own, latest):
            moved += write_page(path, content)
    except Exception as error:
        with suppress(OSError, OutputError):  # an earlier run's page must not pass for this one's
            moved += make_room(latest)
            latest.unlink(missing_ok=True)
        detail = (
            "could not be written; the models are unharmed, and running the same command again writes the page "
            "without training"
        )
        return None, [*moved, Notice(Code.NO_PAGE, detail, LATEST_PAGE, f"{type(error).__name__}: {error}")]
    return latest, moved


def run_lead(run: RunSummary) -> str:
    members, studies = count_of(len(run.members), "member"), count_of(len(run.studies.fold), "study", "studies")
    return f"{members} of the recipe {run.members[0].recipe.name}, from {studies}. {held_out_score(run)}"


def held_out_score(run: RunSummary) -> str:
    """The run's one score in words, or the reason that it has none."""
    pooled = run.out_of_fold
    if pooled and pooled.card.macro:
        score, studies = auc_in_words(pooled.card.macro), count_of(pooled.card.studies, "study", "studies")
        sentence = f"Out-of-fold macro AUC {score} on {studies} in {pooled.scope}, against the training labels."
        if len(pooled.folds) > 1 and pooled.mean_of_folds is not None:
            sentence += f" The mean of the folds' own AUCs is {pooled.mean_of_folds:.3f}."
        return sentence
    if all(member.fold is None for member in run.members):
        reason = "with --fold none, no study is held out"
    elif run.studies.taught:
        reason = "the labels hold predictions of models that saw the held-out studies"
    elif pooled is None:
        reason = "there are no out-of-fold predictions"
    else:
        reason = "no finding has both positives and negatives among the held-out studies"
    return f"There is no held-out score: {reason}."


def run_sections(run: RunSummary, notices: Sequence[Notice]) -> list[Section]:
    return [*_scores(run), _training(run), *_settings(run), *_studies(run.studies), *_notices(notices)]


def _scores(run: RunSummary) -> list[Section]:
    title, pooled = "Out-of-fold scores", run.out_of_fold
    if pooled is None:
        return [
            Section(title, f"{held_out_score(run)} Measure the package on other studies, with predict and evaluate.")
        ]
    names = [name for name, _, _ in run.studies.label_sources]
    labels = names[0] if len(names) == 1 else f"the mean of {' and '.join(names)}"
    note = (
        f"{count_of(pooled.card.studies, 'study', 'studies')} in {pooled.scope}, each predicted by the member that "
        f"held it out. Measured against the training labels ({labels}), where above 0.5 is positive. Labels can be "
        "wrong, so this is agreement with them. Where the same studies chose the epoch, it is slightly optimistic. "
        "It falls below the folds' own AUCs where members put their scores on different scales, as small runs do."
    )
    sections = [score_section(title, note, pooled.card, roc_charts(pooled.predictions, pooled.labels))]
    if pooled.annotated:
        note = (
            f"The same predictions for {count_of(pooled.annotated.studies, 'study', 'studies')}, measured against "
            "the annotations of the study table, which count as read from the images."
        )
        sections.append(score_section("Annotated studies", note, pooled.annotated))
    return sections


def _training(run: RunSummary) -> Section:
    curves, rows = [], []
    for member in run.members:
        epochs, fold = run.epochs[member.name], "none" if member.fold is None else str(member.fold)
        if epochs:
            losses, aucs = [epoch.loss for epoch in epochs], [epoch.holdout_auc for epoch in epochs]
            curves.append(LearningCurve(f"fold {fold}" if len(run.members) > 1 else "", losses, aucs, member.epoch))
        score = "no score" if member.holdout_auc is None else f"{member.holdout_auc:.3f}"
        seconds = f"{sum(epoch.seconds for epoch in epochs):,.0f}" if epochs else "its log is gone or changed"
        rows.append((member.name, fold, f"{member.epoch} of {member.recipe.train.epochs}", score, seconds))
    header = ("Member", "Fold held out", "Epoch kept", "Holdout macro AUC", "Seconds")
    note = "A ring marks the epoch that was kept."
    return Section("Training", note, header=header, rows=rows, charts=learning_charts(curves))


def _settings(run: RunSummary) -> list[Section]:
    member = run.members[0]
    recipe, weights = member.recipe, member.recipe.model.weights
    start = f"the package of {some_of(run.started_from)}" if run.started_from else weights and f"the weights {weights}"
    objective = {key: member.objective[key] for key in member.objective_settings if key in member.objective}
    facts = {
        "Recipe": recipe.name,
        "Model": f"the encoder {recipe.model.encoder} and the head {recipe.model.head}",
        "Images": f"{recipe.image.size} px over {recipe.image.crop_mm:g} mm: {', '.join(recipe.image.slot_names)}",
        "Started from": start,
        "Objective": ", ".join(f"{key} = {value}" for key, value in objective.items()),
        "Plug-ins": ", ".join(f"{each.name} ({each.distribution} {each.version})" for each in member.plugins),
        "Trained by": ", ".join(sorted({f"kneekit {each.kneekit}" for each in run.members})),
        "Latest command": f"on {run.device}, in {count_of(run.processes, 'process', 'processes')}",
        "Its versions": _versions(),
    }
    rows = [(name, fact) for name, fact in facts.items() if fact]
    return [Section("What was run", rows=rows), _changed_settings(recipe)]


@cache
def _versions() -> str:
    libraries = (f"{name} {metadata.version(name)}" for name in ("torch", "timm", "numpy"))
    return ", ".join([f"kneekit {__version__}", f"Python {platform.python_version()}", *libraries])


def _changed_settings(recipe: Recipe) -> Section:
    base = recipe.name if recipe.name in built_in_recipes() else DEFAULT_RECIPE
    changed = differences(recipe, load_recipe(base))
    rows = [
        (key, *(json.dumps(value, ensure_ascii=False) for value in changed[key])) for key in changed if key != "name"
    ]
    title, header = f"Settings that differ from the built-in recipe {base}", ("Setting", "This run", base)
    return Section(title, "" if rows else "None does.", header=header, rows=rows, minor=True)


def _studies(studies: RunStudies) -> list[Section]:
    counts = [
        ("In the cache", studies.cached, "", ""),
        ("Used", len(studies.fold), f"{studies.annotated} of them are annotated", ""),
        *(("Left out", len(uids), why, some_ids(uids, NAMED_STUDIES)) for why, uids in studies.left_out.items()),
    ]
    if studies.uncached:
        counts.append(("Not in the cache", studies.uncached, "has labels but no pixels", ""))
    sizes = sorted(Counter(studies.fold.values()).items())
    folds = [("never held out" if fold == NEVER_HELD_OUT else fold, size) for fold, size in sizes]
    note = "They were given with --folds." if studies.folds_are_given else "The run made them itself."
    note += " A member learns from every fold but the one that it holds out."
    return [
        Section("Studies", header=("", "Studies", "Note", "Which"), rows=counts),
        Section(
            "Labels", header=("Table", "Made by", "Studies used that it labels"), rows=studies.label_sources, minor=True
        ),
        Section("Folds", note, header=("Fold", "Studies"), rows=folds, minor=True),
    ]


def _notices(notices: Sequence[Notice]) -> list[Section]:
    rows = [(code, len(group), group[0].detail) for code, group in by_code(notices).items()]
    return [Section("Notices of the training", header=("Code", "Count", "Example"), rows=rows)] if rows else []
