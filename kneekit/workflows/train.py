"""``kneekit train``: fit members on a cache, and add them to a package."""

from collections.abc import Sequence
from typing import Unpack

from kneekit.cache.store import Cache
from kneekit.files.atomic import PathLike
from kneekit.reports.labelling import label_table
from kneekit.tables.labels import LabelsLike, as_tables
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableReader
from kneekit.training.job import TrainingJob, TrainingOptions, TrainResult, split_options
from kneekit.training.objectives import Objective
from kneekit.training.tables import read_training_tables


def train(
    cache: PathLike | Sequence[PathLike] | Cache,
    out: PathLike,
    *,
    labels: LabelsLike | Sequence[LabelsLike] | None = None,
    studies: TableLike | None = None,
    objective: Objective | None = None,
    **options: Unpack[TrainingOptions],
) -> TrainResult:
    """Train models on cached images and their labels, and add them to a package.

    A package is a folder of trained models, called its members. An interrupted run resumes when you call this again. A
    new member replaces one with the same recipe, fold and seed, which is moved to the folder ``<out>.runs``.

    Args:
        cache: One cache, or several with the same image settings.
        out: The package. If it exists, the new members join it, and must have its findings.
        labels: The table to learn from, or several: files or DataFrames.
        studies: A table of reports and any annotations (labels that were read from the images). Studies with the same
            report stay in one fold. Without ``labels``, the reports are labelled first.
        objective: The loss, in place of cross-entropy.
        **options: The other options of ``kneekit train``.

            - ``recipe`` holds the settings. The default is the cache's, and ``overrides`` changes some of its keys.
            - ``fold`` is the part of the studies that the model is scored on and not trained on. The default is 0.
              ``"all"`` trains one model for each fold, and ``"none"`` trains one on all the folds.
            - ``folds`` is a table of each study's fold, such as :func:`kneekit.split` writes. Its test studies are
              never read.
            - ``init`` is a package to fine-tune, whose recipe and findings are then the defaults.
            - ``restart=True`` starts an unfinished run again, and ``replace=True`` sets aside all of the package's
              other members.
            - ``device`` is ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
            - ``progress`` and ``on_epoch`` are called as the run goes on. ``on_start`` is called before each
              member's first epoch, with the notices about its starting weights. The result has those too.
            - ``findings``, ``id_column``, ``report_column``, ``encoding``, ``blank``, ``grades`` and ``empty_rows`` say
              how to read the tables, as the command's options of those names do.

    Returns:
        The members of this run, in ``.trained``; one score over all its folds, in ``.out_of_fold``; the path of the
        page about it, in ``.page``; and the notices.

    Example:
        >>> result = kneekit.train("cache", "package", labels="labels.csv", findings=["ACL", "PCL"], fold="all")
        >>> result.out_of_fold.macro_auc, [each.member.holdout_auc for each in result.trained]
    """
    settings, table_options = split_options(options)
    job = TrainingJob.open(cache, out, settings)
    sources = as_tables(labels)
    reader = TableReader.for_tables([*sources, *as_tables(studies)], job.default_findings, **table_options)
    sides = {uid: job.cache.facts(uid).side for uid in job.cache}
    tables = read_training_tables(reader, sources, studies, lambda reports: label_table(reports, sides))
    return job.train(tables, objective)
