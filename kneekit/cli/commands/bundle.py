import shlex
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of

_WHEELS = "Libraries in the bundle"


@click.command("bundle", cls=SectionedCommand)
@click.argument("package", type=options.PATH)
@option("--out", type=options.PATH, required=True, metavar="DIR", help="The folder to write, which you then upload.")
@option(
    "--kaggle-user",
    metavar="NAME",
    help="Your user name on Kaggle. It goes into the metadata files that the `kaggle` command uploads with.",
)
@option(
    "--competition",
    metavar="NAME",
    help="The competition's name, as in the address of its page. It goes into the same files.",
)
@option(
    "--time-budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    show_default="8 hours",
    help="The time within which the notebook finishes.",
)
@option(
    "--python",
    "pythons",
    multiple=True,
    metavar="X.Y",
    section=_WHEELS,
    show_default="3.12 and 3.13",
    help="The version of Python that the notebook runs under. Repeat it for several.",
)
@option(
    "--add-wheel",
    "add_wheels",
    multiple=True,
    metavar="WHEEL",
    section=_WHEELS,
    help="A further library to install, as a pip requirement or a .whl file. Repeat it for several.",
)
@option(
    "--skip-wheel",
    "skip_wheels",
    multiple=True,
    metavar="NAME",
    section=_WHEELS,
    help="Leave this library out, and rely on Kaggle's own copy. 'all' leaves out all but kneekit.",
)
def command(package: Path, out: Path, **settings: Any) -> None:
    """Pack a trained package for an offline Kaggle notebook.

    PACKAGE is the folder that `kneekit train` wrote. The bundle holds its models, kneekit itself, the libraries that
    Kaggle may lack, and a notebook that installs them and runs `kneekit predict`. It holds nothing about your studies.
    pip downloads the libraries, so this command needs a network.

    \b
    Example:
      kneekit bundle package --out bundle
    """
    from kneekit.workflows.bundle import bundle

    with progress_display() as progress:
        result = bundle(package, out, progress=progress, **{name: value for name, value in settings.items() if value})
    report_notices(result.notices)
    members, wheels = count_of(result.members, "member"), count_of(len(result.wheels), "wheel")
    say(f"Wrote {out}: {members} and {wheels}, {result.size_bytes / 1e6:,.1f} MB.")
    if not (settings["kaggle_user"] and settings["competition"]):
        say(
            f"Replace the words in capitals in {out}/*-metadata.json, or bundle again with --kaggle-user and "
            "--competition."
        )
    folder = shlex.quote(str(out))
    say(f'To upload it, and run {result.notebook.name} on "GPU T4 x2" with the internet off:')
    say(f"  kaggle datasets create -p {folder} --dir-mode zip\n  kaggle kernels push -p {folder}")
