"""The end of a command that works study by study: the counts, the notices and the exit status."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from kneekit.cli.console import report_notices, say
from kneekit.notices import Status

if TYPE_CHECKING:
    from kneekit.workflows.sources import Tally

TOO_MANY_FAILED = 3


def finish(headline: str, tally: "Tally", max_failed: int, max_degraded: int | None) -> None:
    counts = {status: tally.count(status) for status in Status} | {Status.FAILED: tally.failed}
    say(headline)
    say(f"Studies: {', '.join(f'{count} {status}' for status, count in counts.items() if count) or 'none'}.")
    report_notices(tally.notices)
    enforce_limits(counts, max_failed, max_degraded)


def enforce_limits(counts: Mapping[Status, int], max_failed: int, max_degraded: int | None) -> None:
    for status, limit in ((Status.FAILED, max_failed), (Status.DEGRADED, max_degraded)):
        if limit is not None and counts[status] > limit:
            say(f"The output is written, but {counts[status]} {status} is more than --max-{status} {limit} allows.")
            raise click.exceptions.Exit(TOO_MANY_FAILED)
