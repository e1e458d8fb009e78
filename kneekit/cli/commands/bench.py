from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_json, print_table, progress_display, report_notices


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@click.command("bench")
@click.argument("data", type=options.PATH)
@click.option("--studies", type=click.IntRange(min=1), default=8, show_default=True, help="How many to time by stage.")
@click.option("--scratch", type=options.PATH, help="A folder on the cache's disk.  [default: the temporary folder]")
@click.option("--model", is_flag=True, help="Also time training and prediction, with random weights.")
@options.split("train")
@options.recipe
@options.overrides
@click.option("--workers", type=click.IntRange(min=1), help="Try only this many.  [default: several numbers]")
@options.device
@options.as_json
def command(data: Path, as_json: bool, **settings: Any) -> None:
    """Time the pipeline on your own data and disk.

    It says what limits caching, tries several numbers of workers and recommends one, and says how long the whole corpus
    will take. Files that were read a moment ago come from memory, so the first run is the one to believe.

    Example: kneekit bench data --scratch /fast/disk --model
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
