"""``kneekit review``."""

from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.errors import count_of

AGAINST = "--against"


class _SeveralAgainst(click.Command):
    """Click gives an option a fixed number of values, so ``--against a b`` is spelled out as two options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            follows_a_table = spelled[-2:-1] == [AGAINST] or "".join(spelled[-1:]).startswith(f"{AGAINST}=")
            spelled += [AGAINST, word] if follows_a_table and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelled)


@click.command("review", cls=_SeveralAgainst)
@click.argument("labels", type=options.PATH)
@click.option(
    AGAINST,
    type=options.PATH,
    multiple=True,
    metavar="TABLE_OR_PACKAGE...",
    help="The other opinions. A package stands for its out-of-fold predictions.",
)
@click.option("--out", type=options.PATH, required=True, help="The queue as a .csv table, or as an .html page.")
@click.option("--studies", type=options.PATH, help="A table with the reports, to show and to quote.")
@click.option("--cache", type=options.PATH, multiple=True, help="The studies' cache, for the page's slices.")
@click.option("--blind", is_flag=True, help="Show no score, and nothing that betrays one.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    help="How many cells to take.  [default: 500 doubtful ones for a page or if blind, and otherwise all]",
)
@click.option("--max-mb", type=float, default=300, show_default=True, help="About how large the page may be.")
@click.option("--definitions", type=options.PATH, help="A TOML file of findings, to say what a yes means.")
@options.lexicons
@options.label_tables
@options.report_column
def command(labels: Path, against: tuple[Path, ...], out: Path, cache: tuple[Path, ...], **settings: Any) -> None:
    """Queue the labels that are most likely wrong, for a person to answer.

    The page is one offline file. Give what it exports, or the table with its answers filled in, to
    `kneekit labels --corrections`. With --blind and no --against, LABELS is a worklist from `lab plan`, a queue,
    or any table of studies to annotate.

    \b
    Examples:
      kneekit review labels.csv --against llm.csv folds --out queue.csv
      kneekit review labels.csv --against folds --studies train.csv --cache cache --out review.html
      kneekit review worklist.csv --blind --cache cache --out annotate.html
    """
    from kneekit.workflows.review import review

    if not against and not settings["blind"]:
        raise click.UsageError("Give --against, with a table or a package to judge the labels by; or --blind.")
    with progress_display() as progress:
        queue = review(labels, against, out, cache=cache or None, progress=progress, **settings)
    part = f"{len(queue.cells):,} of " if len(queue.cells) < queue.total else ""
    order = "with no scores" if settings["blind"] else "the most doubtful first"
    say(f"Wrote {out}: {part}{queue.total:,} cells, in {count_of(len(queue.uids), 'study', 'studies')}, {order}.")
    report_notices(queue.notices)
