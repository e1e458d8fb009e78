"""The end of a command that works study by study: the counts, the notices and the exit status."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kneekit.cli.console import report_notices, say
from kneekit.notices import Notice, Status

if TYPE_CHECKING:
    from kneekit.tally import Tally

TOO_MANY_FAILED = 3


@contextmanager
def notice_log(path: Path | None, others: Iterable[Path | None]) -> Iterator[list[Notice]]:
    """A list for the block to put its notices in. With ``path``, they are written there in full, private parts too."""
    from kneekit.files.outputs import check_output
    from kneekit.tables.outputs import write_table_output
    from kneekit.tables.sidecar import Sidecar

    if path is not None:
        check_output(path, others)
    notices: list[Notice] = []
    yield notices
    if path is not None:
        header = ["code", "detail", "where", "private"]
        report_notices(write_table_output(path, header, map(astuple, notices), Sidecar(made_by="log"), private=True))


def finish(headline: str, tally: "Tally", max_failed: int, max_degraded: int | None) -> None:
    counts = {status: tally.count(status) for status in Status} | {Status.FAILED: tally.failed}
    say(headline)
    say(f"Studies: {', '.join(f'{count} {status}' for status, count in counts.items() if count) or 'none'}.")
    if counts[Status.DEGRADED]:
        say("A degraded study has something missing or doubtful, which its notices name.")
    report_notices(tally.notices)
    enforce_limits(counts, max_failed, max_degraded)


def enforce_limits(counts: Mapping[Status, int], max_failed: int, max_degraded: int | None) -> None:
    for status, limit in ((Status.FAILED, max_failed), (Status.DEGRADED, max_degraded)):
        if limit is not None and counts[status] > limit:
            say(
                f"The output is written, but {counts[status]} {status} is more than --max-{status} {limit} allows. "
                "Fix the causes above, or raise that limit."
            )
            raise click.exceptions.Exit(TOO_MANY_FAILED)
