from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import plain, progress_display, report_notices, say
from kneekit.errors import count_of


@click.command("verify")
@click.argument("path", metavar="CACHE_OR_PACKAGE", type=options.PATH)
def command(path: Path) -> None:
    """Check that a cache or a package is undamaged.

    Run it after you have copied one to another disk or machine. Every file is compared with its checksum, and a
    package's models must also answer a fixed test as they did when they were trained. Whatever is wrong is named, and
    the exit status is then 1.

    \b
    Example:
      kneekit verify package
    """
    from kneekit.workflows.verify import verify

    with progress_display() as progress:
        result = verify(path, progress=progress)
    for problem in result.problems:
        say(problem)
    report_notices(result.notices)
    if result.problems:
        raise click.ClickException(
            plain(f"{path}: the {result.kind} is not sound. Copy it again, or fix what is named above.")
        )
    checked = (
        count_of(result.checked, "study", "studies") if result.kind == "cache" else count_of(result.checked, "member")
    )
    checked += f", {result.exports} exported" if result.exports else ""
    click.echo(plain(f"{path}: the {result.kind} is sound ({checked})."))
