from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, progress_display, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of

_RATE = click.FloatRange(0, 1)
_SYNTAXES = ("explicit", "implicit", "big-endian", "deflated", "rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000")
_IMAGES = "The images"
_REPORTS = "Mistakes in the reports"


def _list_quirks(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        from kneekit.synth.quirks import QUIRKS

        print_table(["Quirk", "What it does"], [[name, quirk.summary] for name, quirk in QUIRKS.items()], left=2)
        context.exit()


@click.command("synth", cls=SectionedCommand)
@click.argument("out", type=options.PATH)
@option("--studies", type=click.IntRange(min=1), required=True, metavar="N", help="The number of training studies.")
@option(
    "--test-studies",
    type=click.IntRange(min=0),
    metavar="N",
    show_default="a quarter as many",
    help="The number of test studies.",
)
@option(
    "--annotated",
    type=click.IntRange(min=0),
    metavar="N",
    show_default="one in 12",
    help="The number of training studies whose true labels are in train.csv.",
)
@options.seed
@option(
    "--size",
    type=click.Choice(["small", "real"]),
    section=_IMAGES,
    show_default="small",
    help="A study takes about 1 MB (small), or 80 MB as it does from a scanner (real).",
)
@option(
    "--lesions",
    type=click.Choice(["bold", "focal", "hard"]),
    section=_IMAGES,
    show_default="bold",
    help="The findings are easy to see (bold), lie on two or three slices (focal), or are small, off centre and among "
    "look-alikes (hard).",
)
@option(
    "--syntax",
    type=click.Choice(_SYNTAXES),
    metavar="NAME",
    section=_IMAGES,
    show_default="explicit",
    help=f"How every DICOM file is encoded, which DICOM calls its transfer syntax: {', '.join(_SYNTAXES)}.",
)
@option(
    "--quirk",
    "quirks",
    multiple=True,
    metavar="NAME",
    section=_IMAGES,
    help="Add an oddity that real scanners or exports have. Repeat it for several.",
)
@option(
    "--list-quirks",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_quirks,
    section=_IMAGES,
    help="List the quirks, and exit.",
)
@option(
    "--omit-rate",
    type=_RATE,
    metavar="SHARE",
    section=_REPORTS,
    show_default="0.04",
    help="The share of the findings that a report leaves out.",
)
@option(
    "--overcall-rate",
    type=_RATE,
    metavar="SHARE",
    section=_REPORTS,
    show_default="0.02",
    help="The share of the absent findings that a report calls present.",
)
@option(
    "--duplicate-rate",
    type=_RATE,
    metavar="SHARE",
    section=_REPORTS,
    show_default="0.02",
    help="The share of the studies that get one standard normal report.",
)
@options.workers
def command(out: Path, studies: int, **settings: Any) -> None:
    """Make synthetic knee studies and reports with known findings.

    The folder OUT gets DICOM files and tables in the competition's layout. It also gets truth.csv with the true
    findings, reports.csv for trying `kneekit link`, and a manifest that says how every series should be read. With
    focal or hard lesions, lesions.csv and joints.csv say where each lesion and joint lies.

    Synthetic data that is already in OUT is replaced, unless you have edited its files or added files to a study.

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
