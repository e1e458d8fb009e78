import shlex
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.errors import count_of


@click.command("bundle")
@click.argument("package", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="The folder to write, and then upload.")
@click.option(
    "--python",
    "pythons",
    multiple=True,
    metavar="X.Y",
    help="The notebook's Python. May be repeated.  [default: 3.12 and 3.13]",
)
@click.option(
    "--add-wheel", "add_wheels", multiple=True, metavar="WHEEL", help="A requirement or a .whl file to install too."
)
@click.option("--skip-wheel", "skip_wheels", multiple=True, metavar="NAME", help="Trust the image for this, or 'all'.")
@click.option(
    "--time-budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="The notebook finishes within this.  [default: 8 hours]",
)
@click.option("--kaggle-user", metavar="NAME", help="Your name on Kaggle, for the files that its own tool needs.")
@click.option("--competition", metavar="NAME", help="The competition's name in its page's address, for those too.")
def command(package: Path, out: Path, **settings: Any) -> None:
    """Write what an offline Kaggle notebook needs.

    That is the package without its tables and logs, kneekit's wheel, the wheels that Kaggle's image may lack, and a
    notebook that installs them and runs `predict`. pip fetches the wheels.

    Example: kneekit bundle package --out bundle
    """
    from kneekit.workflows.bundle import bundle

    with progress_display() as progress:
        result = bundle(package, out, progress=progress, **{name: value for name, value in settings.items() if value})
    report_notices(result.notices)
    members, wheels = count_of(result.members, "member"), count_of(len(result.wheels), "wheel")
    say(f"Wrote {out}: {members} and {wheels}, {result.size_bytes / 1e6:,.1f} MB.")
    if not (settings["kaggle_user"] and settings["competition"]):
        say(f"Fill in any capitals in {out}/*-metadata.json, or bundle again with --kaggle-user and --competition.")
    folder = shlex.quote(str(out))
    say(f'To upload it, and run {result.notebook.name} on "GPU T4 x2" with the internet off:')
    say(f"  kaggle datasets create -p {folder} --dir-mode zip\n  kaggle kernels push -p {folder}")
