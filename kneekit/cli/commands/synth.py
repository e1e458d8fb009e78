from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, progress_display, say
from kneekit.errors import count_of

_RATE = click.FloatRange(0, 1)
_SYNTAXES = ("explicit", "implicit", "big-endian", "deflated", "rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000")


def _list_quirks(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from kneekit.synth.quirks import QUIRKS

        print_table(["Quirk", "What it does"], [[name, quirk.summary] for name, quirk in QUIRKS.items()], left=2)
        context.exit()


@click.command("synth")
@click.argument("out", type=options.PATH)
@click.option("--studies", type=click.IntRange(min=1), required=True, help="Training studies.")
@click.option("--test-studies", type=click.IntRange(min=0), help="Test studies.  [default: a quarter as many]")
@click.option("--annotated", type=click.IntRange(min=0), help="Studies labelled in train.csv.  [default: one in 12]")
@options.seed
@click.option(
    "--size", type=click.Choice(["small", "real"]), help="1 MB a study, or a scanner's 80 MB.  [default: small]"
)
@click.option(
    "--lesions",
    type=click.Choice(["bold", "focal", "hard"]),
    help="Easy to see; on two or three slices; or small, off centre and among look-alikes.  [default: bold]",
)
@click.option("--syntax", type=click.Choice(_SYNTAXES), help="The transfer syntax of every file.  [default: explicit]")
@click.option(
    "--quirk", "quirks", multiple=True, metavar="NAME", help="Something that real scanners do. May be repeated."
)
@click.option(
    "--list-quirks", is_flag=True, is_eager=True, expose_value=False, callback=_list_quirks, help="List them and exit."
)
@click.option("--omit-rate", type=_RATE, help="Findings that a report leaves out.  [default: 0.04]")
@click.option("--overcall-rate", type=_RATE, help="Negatives that a report calls positive.  [default: 0.02]")
@click.option("--duplicate-rate", type=_RATE, help="Studies reported with a normal template.  [default: 0.02]")
@options.workers
def command(out: Path, studies: int, **settings: Any) -> None:
    """Write phantom knee studies, with reports and known findings.

    OUT gets the competition's layout, truth.csv with the planted findings, reports.csv with the reports by accession
    number (for `link`), and a manifest with the right answer for every stack. With focal or hard lesions, lesions.csv
    and joints.csv say where each lesion and joint lies. An earlier synthetic corpus in OUT is replaced, unless you have
    edited its files or added to a study.

    \b
    Examples:
      kneekit synth data --studies 500
      kneekit synth odd --studies 2 --quirk dixon --quirk transpose
    """
    from kneekit.workflows.synth import synthesise

    given = {name: value for name, value in settings.items() if value is not None}
    with progress_display() as progress:
        written = synthesise(out, studies, progress=progress, **given)
    say(f"Wrote {out}: {studies} training and {count_of(len(written) - studies, 'test study', 'test studies')}.")
