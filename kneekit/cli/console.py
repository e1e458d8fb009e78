"""What commands print. Results go to stdout; progress and notices go to stderr. Users' text is never read as markup."""

import io
import json
import re
import sys
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from kneekit.cli.advice import ADVICE, ADVISE_THEMSELVES, NOTHING
from kneekit.cli.tracker import ProgressRow, ProgressTracker
from kneekit.notices import Code, Notice, by_code
from kneekit.progress import Progress

NAMED_AT_MOST = 20  # lost files and studies named on screen; --log names them all
LOG_EVERY_S = 30.0  # between progress lines when stderr is a log file

_ALWAYS_NAMED = (
    Code.STUDY_FAILED,
    Code.BAD_FILE,
    Code.STACK_LOST,
    Code.SCANNER_SHIFT,
    Code.UNMATCHED_ROW,
    Code.UNMATCHED_STUDY,
    Code.AMBIGUOUS,
    Code.UNUSED_CORRECTION,
    Code.KEY_CONFLICT,
    Code.OTHER_BODY_PART,
    Code.EARLIER_KEPT,
    Code.SET_ASIDE,
)
# Control characters but for tab and line feed, the marks that reverse the order of text, and bytes that are no text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Text from a header, a report or a file's name, with whatever would steer a terminal spelled out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def spell_out_unprintable_letters() -> None:
    """Have the standard streams write a letter that their encoding lacks as its code, in place of failing."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(message: str) -> None:
    """Tell the person at the terminal, on stderr."""
    click.echo(plain(message), file=sys.stderr)  # err=True would write past a progress bar, and into its last line


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1, allow_nan=False))


def print_csv(text: str) -> None:
    """Print a table's CSV on stdout. Sent to a file or a pipe it is UTF-8, as every table of kneekit's is."""
    shown = "\f".join(map(plain, text.split("\f")))  # reports hold page breaks, which steer nothing
    click.echo(shown if sys.stdout.isatty() else shown.encode(), nl=False)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """Print a table on stdout. The first ``left`` columns are aligned left, the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(Text(plain(name)), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def report_notices(notices: Iterable[Notice], lost: Container[str] = ()) -> None:
    """Count the notices by code, each with an example, and say what to do. Those that call for nothing come last.

    Lost files and studies are named one by one, as are those in ``lost``.
    """
    groups = by_code(notices)
    codes_by_advice: dict[str | None, list[str]] = {}
    for code in groups:
        # A cache or a sidecar of a later release can hold a code that has no advice here.
        codes_by_advice.setdefault(None if code in ADVISE_THEMSELVES else ADVICE.get(code), []).append(code)
    harmless = codes_by_advice.pop(NOTHING, [])
    for advice, codes in codes_by_advice.items():
        for code in codes:
            _report_code(code, groups[code], lost)
        if advice is not None:
            about = f" about these {len(codes)} kinds" if len(codes) > 1 else ""
            say(f"        What to do{about}: {advice}")
    if harmless:
        say("  For your information, with nothing to do:")
    for code in harmless:
        _report_code(code, groups[code], lost)


def _report_code(code: str, group: Sequence[Notice], lost: Container[str]) -> None:
    if code in _ALWAYS_NAMED or group[0].where in lost:
        say(f"  {len(group):>5} {code}")
        for notice in group[:NAMED_AT_MOST]:
            say(f"          {notice}")
        if len(group) > NAMED_AT_MOST:
            say(f"          and {len(group) - NAMED_AT_MOST} more")
    else:
        say(f"  {len(group):>5} {code}: {'such as ' if len(group) > 1 else ''}{group[0]}")


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Bars on a terminal, and an occasional line in a log. Both give the time left, and a task's figures."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(rows: list[ProgressRow]) -> None:
            nonlocal last
            if time.monotonic() - last >= LOG_EVERY_S:
                last = time.monotonic()
                say(". ".join(map(str, rows)))

        yield ProgressTracker(log, time.monotonic)
        return

    from rich import progress as rich
    from rich.console import Console
    from rich.table import Column

    name = rich.TextColumn("{task.description}", markup=False, table_column=Column(overflow="ellipsis"))
    details = rich.TextColumn("{task.fields[details]}", markup=False)  # on a narrow terminal, these give way last
    columns = (name, rich.BarColumn(), rich.MofNCompleteColumn(table_column=Column(no_wrap=True)), details)
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, rich.TaskID] = {}

        def show(rows: list[ProgressRow]) -> None:
            for row in rows:
                if row.task not in tasks:
                    tasks[row.task] = bars.add_task(plain(row.task), details="")
                bars.update(tasks[row.task], completed=row.done, total=row.total, details=", ".join(row.details))

        yield ProgressTracker(show, time.monotonic)
