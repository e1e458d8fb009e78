"""``kneekit labels``."""

import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, report_notices, say
from kneekit.cli.summary import enforce_limits
from kneekit.errors import count_of
from kneekit.findings import State
from kneekit.notices import Status

if TYPE_CHECKING:
    from kneekit.tables.labels import LabelTable


def _request_fields(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, object] | None:
    """A value is read as JSON, and as plain text if it is not JSON."""
    fields: dict[str, object] = {}
    for field in given:
        name, equals, text = field.partition("=")
        if not (name and equals):
            raise click.BadParameter("write it as KEY=JSON, as in max_tokens=4000.")
        try:
            fields[name] = json.loads(text)
        except ValueError:
            fields[name] = text
    return fields or None


@click.command("labels")
@click.argument("studies", type=options.PATH)
@click.option("--out", type=options.PATH, help="The label table to write.  [required, but for a dry run]")
@click.option("--sides", type=options.PATH, help="A table with a 'side' column, to pick the half of a two-knee report.")
@click.option(
    "--corrections", type=options.PATH, multiple=True, help="A person's answers, from `review`. Repeat it for several."
)
@options.lexicons
@options.scores
@options.encoding
@options.id_column
@options.report_column
@click.option("--extractor", metavar="MODULE:FUNCTION", help="Read with this function of a report's text.")
@click.option(
    "--finding",
    "findings",
    multiple=True,
    metavar="NAME",
    help="A column to write. Repeat it for each.  [default: the twelve, or those that the extractor returns]",
)
@click.option(
    "--reader", type=click.Choice(["lexicon", "llm"]), help="Who reads.  [default: lexicon; llm with --images]"
)
@click.option(
    "--images",
    multiple=True,
    type=options.PATH,
    metavar="CACHE",
    help="llm: send this cache's slices with each report.",
)
@click.option(
    "--preset", type=click.Choice(["cheap", "whole"]), help="images: send 24 slices, or all.  [default: cheap]"
)
@click.option("--logit-scale", type=float, help="images: multiply the answers' logits by this.  [default: 0.77]")
@click.option("--definitions", type=options.PATH, help="llm: a TOML file of findings, in place of the twelve.")
@click.option("--dry-run", type=options.PATH, metavar="DIR", help="llm: write the requests here, and send nothing.")
@click.option("--endpoint", metavar="URL", help="llm: the OpenAI-compatible server that the reports are sent to.")
@click.option("--model", metavar="NAME", help="llm: the server's name for the model.")
@click.option(
    "--key-env",
    metavar="NAME",
    help="llm: the variable that holds the key. Without it, no key is sent, except OPENAI_API_KEY to OpenAI.",
)
@click.option("--concurrency", type=int, help="llm: calls in flight at once.  [default: 4]")
@click.option("--timeout", type=float, metavar="SECONDS", help="llm: for one call.  [default: 120]")
@click.option("--retries", type=int, help="llm: further tries after a passing fault.  [default: 3]")
@click.option("--journal", type=options.PATH, help="llm: where answers are kept.  [default: OUT.journal.jsonl]")
@click.option("--proxy", metavar="URL", help="llm: call through this proxy. Those in the environment are ignored.")
@click.option(
    "--request", multiple=True, callback=_request_fields, metavar="KEY=JSON", help="llm: set a field of the request."
)
@options.max_failed
@click.option(
    "--max-degraded",
    type=click.IntRange(min=0),
    help="Exit with 3 if more reports are unread or have a finding left blank.  [default: no limit]",
)
def command(
    studies: Path, out: Path | None, dry_run: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """Read reports into a score, a confidence and a state for each finding.

    A report that is empty, garbled, in an unknown language, on the other knee or on none of the findings is degraded.
    One fails if it has over 100,000 characters, if the language model gives no usable answer, or if the extractor
    raises an error on it. Either way it is named, and its row is left blank.

    \b
    Examples:
      kneekit labels train.csv --out labels.csv
      kneekit labels train.csv --out mine.csv --extractor my_rules:extract
      kneekit labels train.csv --out llm.csv --reader llm --endpoint http://127.0.0.1:8080/v1 --model NAME
      kneekit labels train.csv --images cache --dry-run preview
      kneekit labels train.csv --out seen.csv --images cache --endpoint http://127.0.0.1:8080/v1 --model NAME
    """
    from kneekit.reports import ReportError
    from kneekit.reports.choice import ReaderChoice
    from kneekit.reports.llm.definitions import load_definitions
    from kneekit.workflows.labels import labels

    if out is None and dry_run is None:
        raise click.MissingParameter(param_hint="'--out'", param_type="option")
    load_definitions(settings["definitions"])  # a fault in the file is no fault of the command line
    try:
        ReaderChoice.of(settings, out, dry_run=dry_run is not None)
    except ReportError as error:
        raise click.UsageError(str(error)) from error
    if dry_run is not None:
        del settings["corrections"]  # they change no request
        _dry_run(studies, dry_run, out, settings)
        return
    assert out is not None
    with progress_display() as progress, redirect_stdout(sys.stderr):  # an extractor's prints are no result
        table = labels(studies, out, progress=progress, **settings)
    _finish(out, table, max_failed, max_degraded)


def _dry_run(studies: Path, folder: Path, out: Path | None, settings: dict[str, Any]) -> None:
    from kneekit.workflows.dry_run import labels_dry_run

    with progress_display() as progress:
        result = labels_dry_run(studies, folder, out=out, progress=progress, **settings)
    requests, pictures = count_of(result.requests, "request"), count_of(result.pictures, "picture")
    covered = count_of(result.studies, "study", "studies")
    say(f"Wrote {folder}: {requests} with {pictures}, for {covered}. Nothing was sent.")
    if result.from_journal:
        say(f"The journal answers {result.from_journal:,} more.")
    limit = f", and at most {result.max_output_tokens:,} of output" if result.max_output_tokens else ""
    say(f"Estimate: about {result.input_tokens:,} tokens of input{limit}.")
    report_notices(result.notices)


def _finish(out: Path, table: "LabelTable", max_failed: int, max_degraded: int | None) -> None:
    from kneekit.reports.llm.evidence import evidence_path

    assert table.states is not None and table.sidecar is not None
    status, record = table.sidecar.status, table.sidecar.settings
    shares = [f"{(table.states == state).to_numpy().mean():.0%} {state}" for state in State]
    if blank := int((table.states == "").to_numpy().sum()):
        shares.append(f"and {blank:,} left blank")
    one, several = ("study", "studies") if "preset" in record else ("report", "reports")
    say(f"Wrote {out}: {len(status):,} {one if len(status) == 1 else several}; findings {', '.join(shares)}.")
    if "asked" in record:
        calls = f"{record['asked']} sent to the model, {record['from_journal']} answered by the journal"
        say(f"Distinct {several}: {calls}. The evidence is in {evidence_path(out)}.")
    counts = Counter(status.values())
    say(f"{several.capitalize()}: {', '.join(f'{counts[own]:,} {own}' for own in Status if counts[own])}.")
    blank_rows = set(table.scores.index[table.scores.isna().all(axis=1)])
    report_notices([*table.sidecar.notices, *table.notices], lost=blank_rows)
    enforce_limits(counts, max_failed, max_degraded)
