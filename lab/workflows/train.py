"""``kneekit lab train``: the imaging model, trained through a confusion matrix for each source and finding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.tables.labels import LabelsLike
from kneekit.training.job import TrainingJob, TrainingOptions, split_options
from lab.inputs.given import Tables, given_table, given_tables, input_files, reader_for
from lab.learning.learned_rates import SourcesResult, summarise_run
from lab.learning.objective import ConfusionObjective
from lab.learning.settings import ConfusionSettings
from lab.learning.training_sources import read_training_sources

if TYPE_CHECKING:
    from kneekit.cache.store import Cache


def train_on_sources(
    cache: "PathLike | Sequence[PathLike] | Cache",
    out: PathLike,
    *,
    sources: Tables,
    settings: ConfusionSettings | None = None,
    per_study: bool = False,
    studies: LabelsLike | None = None,
    **options: Unpack[TrainingOptions],
) -> SourcesResult:
    """Train as :func:`kneekit.train` does, but through each source's learned errors, and write an ordinary package.

    Args:
        cache: One cache, or several with the same image settings.
        out: The package.
        sources: The label tables, as a list or by name. Each is a file, a DataFrame, a ``LabelTable``, or a package,
            which stands for its out-of-fold predictions.
        settings: The method, as a :class:`lab.ConfusionSettings`. By default the model learns the sources' consensus.
        per_study: Let the sources' error rates depend on each study's images.
        studies: A table of reports, which group the folds, and of annotations, which train the model directly and
            show how each source errs.
        **options: Those of :func:`kneekit.train`. ``blank``, ``grades`` and ``empty_rows`` say what blanks and grades
            mean in all the sources, or in the one table that they name, which may be ``studies``.

    Returns:
        The result of the ``training``, the learned ``rates`` by source and finding, whether they can be taken as
        measurements (``rates_identified``), and the ``notices``.

    Example:
        >>> result = lab.train_on_sources("cache", "package", sources={"rules": "rules.csv", "llm": frame})
        >>> result.rates["llm"]["ACL"].fnr
    """
    settings, given = settings or ConfusionSettings(), given_tables(sources)
    anchors = None if studies is None else given_table(studies, "the study table")
    check_output(out, input_files(given), folder=True)
    job_settings, table_options = split_options(options)
    job = TrainingJob.open(cache, out, job_settings)
    reader = reader_for([*given, anchors] if anchors else given, job.default_findings, **table_options)
    read = read_training_sources(given, anchors, reader, job.trainable)
    features = job.recipe.model.hidden if per_study else None
    objective = ConfusionObjective(reader.findings, read.opinions, settings, features)
    return summarise_run(job.train(read.tables, objective), read, settings)
