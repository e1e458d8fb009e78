from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_json, print_table, progress_display, report_notices
from kneekit.cli.help import SectionedCommand, option


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@click.command("bench", cls=SectionedCommand)
@click.argument("data", type=options.PATH)
@option(
    "--studies",
    type=click.IntRange(min=1),
    default=8,
    metavar="N",
    show_default=True,
    help="How many studies to time stage by stage.",
)
@option(
    "--scratch",
    type=options.PATH,
    metavar="DIR",
    show_default="the temporary folder",
    help="A folder for trial files, on the disk that will hold your cache.",
)
@option("--model", is_flag=True, help="Also time training and prediction, with a model that has random weights.")
@options.split("train")
@options.recipe
@options.overrides
@options.as_json
@option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    section=options.MACHINE,
    show_default="try several numbers",
    help="Try only this number of worker processes.",
)
@options.device
def command(data: Path, as_json: bool, **settings: Any) -> None:
    """Measure how fast kneekit runs on your data and machine.

    DATA is a folder in the competition's layout, any folder of DICOM files, or a table that lists NIfTI or .npy files.
    The command prints what limits the speed of `kneekit cache`, how many workers to use, and how long all your studies
    will take. It leaves no files behind.

    Trust the first run. A second one finds the files in memory, and so looks faster than it is.

    \b
    Example:
      kneekit bench data --scratch /fast/disk --model
    """
    from kneekit.workflows.bench import benchmark

    with progress_display() as progress:
        result = benchmark(data, progress=progress, **settings)
    report_notices(result.notices)
    if as_json:
        print_json(asdict(result))
        return
    rows = [[name, f"{1000 * cost.cpu_s:.1f}", f"{1000 * cost.wall_s:.1f}"] for name, cost in result.costs.items()]
    print_table([f"A study, of {result.timed}", "CPU ms", "Elapsed ms"], rows)
    click.echo()
    rows = [
        [str(trial.workers), f"{trial.studies_a_second:.1f}", _duration(trial.start_up_s), _duration(trial.forecast_s)]
        for trial in result.trials
    ]
    print_table(["Workers", "Studies a second", "Start-up", "Caching, with start-up"], rows, left=0)
    click.echo(f"\nCaching is limited by {result.limited_by}.")
    if len(result.trials) > 1:
        click.echo(f"Recommended: --workers {result.recommended_workers}")
    for task, seconds in result.forecast_s.items():
        click.echo(f"{task}: about {_duration(seconds)} for {result.studies} studies.")
