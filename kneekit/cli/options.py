"""Options that several commands share, so that each is spelled and explained once."""

from collections.abc import Callable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from kneekit.cli.help import Function, option
from kneekit.findings import REPORT, STUDY_UID

# Not `exists=True`: a missing input is a failure (exit 1) with the library's own message, not wrong usage.
PATH = click.Path(path_type=Path)

# The titles under which --help lists the less usual options.
TABLES = "Reading the tables"
MACHINE = "Speed and hardware"
FAILURES = "Notices and failed studies"


def _recipes(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from kneekit.recipe import built_in_recipes

    names = [CompletionItem(name) for name in built_in_recipes() if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


recipe = option(
    "--recipe",
    metavar="NAME_OR_FILE",
    shell_complete=_recipes,
    show_default="the cache's if there is one, otherwise baseline",
    help="The settings for the images, the model and its training: a TOML file, or one of the built-in recipes "
    "baseline, best, fast, probe, tiny and windows.",
)
overrides = option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one setting of the recipe, as in image.size=224. Repeat it to change several.",
)
workers = option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    section=MACHINE,
    show_default="one for each core",
    help="The number of worker processes. With 1, the work is done in this process.",
)


def split(default: str) -> Callable[[Function], Function]:
    return option(
        "--split",
        type=click.Choice(["train", "test"]),
        default=default,
        show_default=True,
        help="Which studies to read from a folder in the competition's layout.",
    )


device = option(
    "--device",
    default="auto",
    metavar="NAME",
    section=MACHINE,
    show_default=True,
    help="Where the model runs: cpu, cuda, or cuda:N for one GPU. auto uses a GPU if there is one.",
)
encoding = option(
    "--encoding", metavar="NAME", section=TABLES, help="The text encoding of a file that is not UTF-8, such as cp1253."
)
as_json = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    show_default=True,
    help="The seed of the random numbers. The same seed gives the same result.",
)
max_failed = option(
    "--max-failed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    section=FAILURES,
    show_default=True,
    help="Exit with status 3 if more than N studies fail. The output is still written.",
)
max_degraded = option(
    "--max-degraded",
    type=click.IntRange(min=0),
    metavar="N",
    section=FAILURES,
    show_default="no limit",
    help="Exit with status 3 if more than N studies are degraded, which means that they were used although "
    "something was missing or wrong, such as a damaged file.",
)
log = option(
    "--log",
    type=PATH,
    metavar="CSV",
    section=FAILURES,
    help="Write every notice to this table. It can hold paths and accession numbers, so only you may read the file.",
)
only = option(
    "--only",
    type=PATH,
    metavar="FILE",
    help="Use only the studies in this file: a table with a StudyInstanceUID column, or one UID on each line.",
)
corrections = option(
    "--corrections",
    type=PATH,
    metavar="TABLE",
    help="The table that `kneekit scan` wrote, after you have corrected its side or slot column.",
)
blank = option(
    "--blank",
    multiple=True,
    metavar="[TABLE:]SCORE",
    section=TABLES,
    show_default="the cell is left out",
    help="What a blank label means: a score, such as 0 for negative, or 'unknown' to leave the cell out. Put a "
    "table's file name in front to mean that table alone.",
)
empty_rows = option(
    "--empty-rows",
    type=click.Choice(["fill", "skip"]),
    section=TABLES,
    help="With --blank, whether a row that has no label at all gets that score too (fill) or is left out (skip).",
)
grades = option(
    "--grades",
    multiple=True,
    metavar="[TABLE:][FINDING:]GRADE=SCORE,...",
    section=TABLES,
    help="For labels that are grades, the score from 0 to 1 of each grade, as in 0=0,1=0,2=1,3=1. Put a table's "
    "file name or a finding in front to mean that one alone.",
)
lexicons = option(
    "--lexicon",
    "lexicons",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A TOML file of further words for the built-in report reader. Repeat it to add several.",
)
scores = option(
    "--scores",
    type=PATH,
    metavar="FILE",
    help="A TOML file of the rules that turn what a report says into a score, in place of the built-in rules.",
)
id_column = option(
    "--id-column",
    default=STUDY_UID,
    metavar="COLUMN",
    section=TABLES,
    show_default=True,
    help="The column that identifies each study.",
)
patient_column = option(
    "--patient-column",
    metavar="COLUMN",
    section=TABLES,
    show_default="PatientID, or a column with a similar name",
    help="The column of --truth that identifies each study's patient.",
)
report_column = option(
    "--report-column",
    multiple=True,
    default=[REPORT],
    metavar="COLUMN",
    section=TABLES,
    show_default=True,
    help="The column that holds the report's text. Repeat it to join several columns.",
)
findings = option(
    "--finding",
    "findings",
    multiple=True,
    metavar="NAME",
    section=TABLES,
    show_default="those that kneekit wrote the table with, otherwise the competition's twelve",
    help="A finding to use, by the name of its column. Repeat it for each finding.",
)


def label_tables(command: Function) -> Function:
    """The options of every command that reads label tables."""
    for add in reversed((findings, id_column, encoding, blank, empty_rows, grades)):
        command = add(command)
    return command


def _fold(ctx: click.Context, parameter: click.Parameter, value: str) -> int | str:
    if value not in ("all", "none") and not value.isdecimal():
        raise click.BadParameter("give a fold's number, such as 0, or the word all or none.")
    return int(value) if value.isdecimal() else value


_TRAINING = (
    recipe,
    overrides,
    option(
        "--fold",
        default="0",
        metavar="K|all|none",
        callback=_fold,
        show_default=True,
        help="The studies are divided into parts, called folds. The model is trained without fold K, and scored on "
        "it. 'all' trains one model for each fold, and 'none' trains one model on all the folds.",
    ),
    option(
        "--folds",
        type=PATH,
        metavar="FILE",
        help="A table of each study's fold, such as `kneekit split` writes. Its test studies are never read.",
    ),
    option("--init", type=PATH, metavar="PACKAGE", help="Fine-tune: start from this package's weights and recipe."),
    option("--seed", type=click.IntRange(min=0), metavar="N", help="The random seed. Short for --set train.seed=N."),
    option("--restart", is_flag=True, help="Start an unfinished run again from the beginning, and do not resume it."),
    option(
        "--replace",
        is_flag=True,
        help="Once the new models are trained, move the package's other models to OUT.runs/set-aside.",
    ),
    label_tables,
    report_column,
    device,
)


def training(command: Function) -> Function:
    """The options of every command that trains a package."""
    for add in reversed(_TRAINING):
        command = add(command)
    return command
