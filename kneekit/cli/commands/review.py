"""``kneekit review``."""

from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of

AGAINST = "--against"


class _SeveralAgainst(SectionedCommand):
    """Click gives an option a fixed number of values, so ``--against a b`` is spelled out as two options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            follows_a_table = spelled[-2:-1] == [AGAINST] or "".join(spelled[-1:]).startswith(f"{AGAINST}=")
            spelled += [AGAINST, word] if follows_a_table and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelled)


@click.command("review", cls=_SeveralAgainst)
@click.argument("labels", type=options.PATH)
@option(
    "--out", type=options.PATH, required=True, metavar="FILE", help="The table (.csv) or the page (.html) to write."
)
@option(
    AGAINST,
    type=options.PATH,
    multiple=True,
    metavar="TABLE_OR_PACKAGE...",
    help="One or more second opinions: other label tables, or packages. A package stands for its predictions for the "
    "studies that its models were not trained on.",
)
@option(
    "--studies", type=options.PATH, metavar="TABLE", help="A table with the reports, which are shown beside the labels."
)
@option(
    "--cache", type=options.PATH, multiple=True, metavar="DIR", help="The studies' cache, whose slices the page shows."
)
@option(
    "--blind",
    is_flag=True,
    help="Hide the scores and anything that hints at them, so that they cannot sway the person.",
)
@option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    show_default="500 doubtful ones for a page or with --blind, otherwise all",
    help="How many labels to list.",
)
@option(
    "--max-mb",
    type=float,
    default=300,
    metavar="MB",
    show_default=True,
    help="Roughly the largest size of the page, in megabytes.",
)
@option(
    "--definitions",
    type=options.PATH,
    metavar="FILE",
    help="A TOML file that defines your own findings, so that the page can say what a yes means.",
)
@options.lexicons
@options.label_tables
@options.report_column
def command(labels: Path, against: tuple[Path, ...], out: Path, cache: tuple[Path, ...], **settings: Any) -> None:
    """List the most doubtful labels, for a person to check.

    LABELS is a label table. Its labels are compared with the second opinions in --against, and the most doubtful come
    first. The person answers in the table, or on the page, which is one file that works offline. Give the filled-in
    table, or the one that the page exports, to `kneekit labels --corrections`.

    To have studies annotated from scratch, give --blind and no --against. LABELS is then a worklist from `kneekit lab
    plan`, or any table of studies.

    \b
    Examples:
      kneekit review labels.csv --against llm.csv package --out queue.csv
      kneekit review labels.csv --against package --out review.html \\
          --studies train.csv --cache cache
      kneekit review worklist.csv --blind --cache cache --out annotate.html
    """
    from kneekit.workflows.review import review

    if not against and not settings["blind"]:
        raise click.UsageError(
            "Give --against, with a table or a package to judge the labels by. To annotate studies from scratch, "
            "give --blind."
        )
    with progress_display() as progress:
        queue = review(labels, against, out, cache=cache or None, progress=progress, **settings)
    part = f"{len(queue.cells):,} of " if len(queue.cells) < queue.total else ""
    order = "with no scores" if settings["blind"] else "the most doubtful first"
    say(f"Wrote {out}: {part}{queue.total:,} cells, in {count_of(len(queue.uids), 'study', 'studies')}, {order}.")
    report_notices(queue.notices)
