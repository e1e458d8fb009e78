"""Options that several commands share, so that each is spelled and explained once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from kneekit.findings import REPORT, STUDY_UID

Command = TypeVar("Command", bound=Callable[..., Any])

# Not `exists=True`: a missing input is a failure (exit 1) with the library's own message, not wrong usage.
PATH = click.Path(path_type=Path)


def _recipes(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from kneekit.recipe import built_in_recipes

    names = [CompletionItem(name) for name in built_in_recipes() if name.startswith(typed)]
    return names or [CompletionItem(typed, type="file")]


recipe = click.option("--recipe", metavar="R", shell_complete=_recipes, help="A built-in recipe's name or a TOML file.")
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one setting, as in image.size=224."
)
workers = click.option(
    "--workers", type=click.IntRange(min=1), help="Worker processes; 1 works in this process.  [default: one a core]"
)


def split(default: str) -> Callable[[Command], Command]:
    choices = click.Choice(["train", "test"])
    return click.option("--split", type=choices, default=default, show_default=True, help="Of a competition root.")


device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
encoding = click.option("--encoding", help="The code page of a table that is not UTF-8, such as cp1253.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Same seed, same result.")
max_failed = click.option(
    "--max-failed", type=click.IntRange(min=0), default=0, show_default=True, help="Exit with 3 if more studies fail."
)
max_degraded = click.option(
    "--max-degraded",
    type=click.IntRange(min=0),
    help="Exit with 3 if more studies lose a file, a stack or their geometry.  [default: no limit]",
)
log = click.option(
    "--log", type=PATH, metavar="CSV", help="Write every notice, with its paths, to a table that only you can read."
)
only = click.option("--only", type=PATH, help="Only these studies: a table with StudyInstanceUID, or one UID a line.")
corrections = click.option("--corrections", type=PATH, help="The table from `scan`, with sides or slots edited.")
blank = click.option(
    "--blank",
    multiple=True,
    metavar="[TABLE:]SCORE",
    help="The score of a blank label, or 'unknown' for no opinion.  [default: no opinion]",
)
empty_rows = click.option(
    "--empty-rows", type=click.Choice(["fill", "skip"]), help="Whether --blank also labels a row with no label at all."
)
grades = click.option(
    "--grades",
    multiple=True,
    metavar="[TABLE:][FINDING:]G=S,...",
    help="The score of each grade, as in 0=0,1=0,2=1,3=1.",
)
lexicons = click.option(
    "--lexicon", "lexicons", type=PATH, multiple=True, metavar="FILE", help="Add a TOML file of terms."
)
scores = click.option("--scores", type=PATH, metavar="FILE", help="Use this score table, not the built-in one.")
id_column = click.option("--id-column", default=STUDY_UID, show_default=True, help="The column that names each study.")
patient_column = click.option(
    "--patient-column", metavar="COLUMN", help="The truth's column of patients.  [default: PatientID, or the like]"
)
report_column = click.option(
    "--report-column",
    multiple=True,
    default=[REPORT],
    show_default=True,
    help="The column of report text. Repeat it to join several.",
)
findings = click.option(
    "--finding",
    "findings",
    multiple=True,
    metavar="NAME",
    help="A label column to use. Repeat it for each.  [default: those in the table's sidecar, or the twelve]",
)


def label_tables(command: Command) -> Command:
    """The options of every command that reads label tables."""
    for option in reversed((findings, id_column, encoding, blank, empty_rows, grades)):
        command = option(command)
    return command


def _fold(ctx: click.Context, parameter: click.Parameter, value: str) -> int | str:
    if value not in ("all", "none") and not value.isdecimal():
        raise click.BadParameter("give a fold's number, all or none")
    return int(value) if value.isdecimal() else value


_TRAINING = (
    recipe,
    overrides,
    click.option("--seed", type=click.IntRange(min=0), help="Short for --set train.seed=N."),
    click.option("--fold", default="0", show_default=True, metavar="K|all|none", callback=_fold, help="To hold out."),
    click.option("--folds", type=PATH, metavar="FILE", help="Each study's fold. Those marked test are never read."),
    click.option("--init", type=PATH, metavar="PACKAGE", help="Fine-tune this package, with its recipe."),
    device,
    click.option("--restart", is_flag=True, help="Drop an unfinished run in place of resuming it."),
    click.option("--replace", is_flag=True, help="Set aside the package's other members when the new ones are in."),
    label_tables,
    report_column,
)


def training(command: Command) -> Command:
    """The options of every command that trains a package."""
    for option in reversed(_TRAINING):
        command = option(command)
    return command
