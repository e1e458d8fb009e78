"""``kneekit synth``."""

from pathlib import Path
from typing import Any

import click

from kneekit.cli import console, options


@click.command("synth")
@click.argument("out", type=options.PATH)
@click.option("--studies", type=click.IntRange(min=1), required=True, help="Training studies.")
@click.option("--test-studies", type=click.IntRange(min=1), help="Test studies.  [default: a quarter as many]")
@options.seed
@click.option("--size", type=click.Choice(["small", "real"]), default="small", show_default=True)
@click.option("--lesions", type=click.Choice(["bold", "focal"]), default="bold", show_default=True)
@options.workers
def command(out: Path, studies: int, **settings: Any) -> None:
    """Write phantom knee studies in the competition's layout."""
    from kneekit.workflows.synth import synth

    with console.progress_display() as progress:
        synth(out, studies, progress=progress, **settings)
