"""``kneekit lab simulate --out``: noisy label tables for a corpus whose truth is known."""

from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.tables.labels import LabelsLike
from kneekit.tables.reader import LabelOptions
from lab.errors import check_seed
from lab.inputs.given import given_table, input_files, reader_for
from lab.simulation.noisy_tables import WrittenSource, source_paths, write_noisy_tables
from lab.simulation.sources import Scenario, as_scenario


def write_sources(
    truth: LabelsLike,
    out: PathLike,
    *,
    scenario: Scenario | str = "unequal",
    seed: int = 0,
    **options: Unpack[LabelOptions],
) -> list[WrittenSource]:
    """Write noisy copies of a true label table, with a blank for silence.

    Args:
        truth: The true labels, as a file, a DataFrame or a ``LabelTable``.
        out: The folder that gets ``source-1.csv`` and so on.
        scenario: How the sources err: your own :class:`lab.Scenario`, or a built-in one's name.
        seed: Of the errors.
        **options: ``findings``, ``id_column``, ``encoding``, ``blank``, ``grades`` and ``empty_rows`` say how to read
            the truth.

    Returns:
        For each source, its ``path``, and its ``fpr``, ``fnr`` and ``silence`` as counted against the truth.

    Example:
        >>> paths = [source.path for source in lab.write_sources("truth.csv", "sources", scenario="decent")]
    """
    scenario, given = as_scenario(scenario), given_table(truth, "the truth")
    check_seed(seed)
    inputs = input_files([given])
    paths = source_paths(out, len(scenario.sources), inputs)
    reader = reader_for([given], **options)
    table = given.labels(reader)
    reader.check_named_findings([table.scores])
    return list(write_noisy_tables(paths, table, scenario, seed, inputs))
