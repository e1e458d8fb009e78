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
from kneekit.cli.help import SectionedCommand, option
from kneekit.cli.summary import enforce_limits
from kneekit.errors import count_of
from kneekit.findings import State
from kneekit.notices import Status

if TYPE_CHECKING:
    from kneekit.tables.labels import LabelTable

_LLM = "With a language model (--reader llm)"
_IMAGES = "With a language model that also sees the images"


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


@click.command("labels", cls=SectionedCommand)
@click.argument("studies", type=options.PATH)
@option("--out", type=options.PATH, metavar="CSV", help="The label table to write. Only a dry run can do without it.")
@option(
    "--reader",
    type=click.Choice(["lexicon", "llm"]),
    show_default="lexicon, or llm with --images",
    help="What reads the reports: the built-in word lists and rules (lexicon), or a language model (llm).",
)
@option(
    "--extractor",
    metavar="MODULE:FUNCTION",
    help="Read with your own Python function, which takes a report's text and returns its findings.",
)
@option(
    "--finding",
    "findings",
    multiple=True,
    metavar="NAME",
    show_default="the competition's twelve, or those that the extractor returns",
    help="A finding to write a column for. Repeat it for each finding.",
)
@option(
    "--sides",
    type=options.PATH,
    metavar="TABLE",
    help="A table with each study's knee in a 'side' column, such as `kneekit scan` writes. It decides which part of "
    "a report on both knees is read.",
)
@option(
    "--corrections",
    type=options.PATH,
    multiple=True,
    metavar="TABLE",
    help="A person's answers from `kneekit review`, which replace the reader's. Repeat it for several tables.",
)
@options.lexicons
@options.scores
@options.id_column
@options.report_column
@options.encoding
@option("--endpoint", metavar="URL", section=_LLM, help="The OpenAI-compatible server that the reports are sent to.")
@option("--model", metavar="NAME", section=_LLM, help="The model's name on that server.")
@option(
    "--key-env",
    metavar="NAME",
    section=_LLM,
    help="The environment variable that holds the server's key. Without this no key is sent, except that "
    "OPENAI_API_KEY is sent to OpenAI.",
)
@option(
    "--dry-run",
    type=options.PATH,
    metavar="DIR",
    section=_LLM,
    help="Send nothing, and write the requests to this folder so that you can look at them.",
)
@option(
    "--definitions",
    type=options.PATH,
    metavar="FILE",
    section=_LLM,
    help="A TOML file that defines your own findings, to ask about in place of the twelve.",
)
@option(
    "--journal",
    type=options.PATH,
    metavar="FILE",
    section=_LLM,
    show_default="OUT.journal.jsonl",
    help="Where the answers are saved, so that a second run does not ask for them again.",
)
@option(
    "--concurrency", type=int, metavar="N", section=_LLM, show_default="4", help="How many requests are open at once."
)
@option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    section=_LLM,
    show_default="120",
    help="How long to wait for one answer.",
)
@option(
    "--retries",
    type=int,
    metavar="N",
    section=_LLM,
    show_default="3",
    help="How often to try again after a temporary failure.",
)
@option(
    "--proxy",
    metavar="URL",
    section=_LLM,
    help="Send the requests through this proxy. Proxies that are set in the environment are ignored.",
)
@option(
    "--request",
    multiple=True,
    callback=_request_fields,
    metavar="KEY=JSON",
    section=_LLM,
    help="Set a field of every request, as in max_tokens=4000. Repeat it for several.",
)
@option(
    "--images",
    multiple=True,
    type=options.PATH,
    metavar="CACHE",
    section=_IMAGES,
    help="Send each study's slices from this cache with its report.",
)
@option(
    "--preset",
    type=click.Choice(["cheap", "whole"]),
    section=_IMAGES,
    show_default="cheap",
    help="Send 24 slices of each study (cheap), or all of them (whole).",
)
@option(
    "--logit-scale",
    type=float,
    metavar="X",
    section=_IMAGES,
    show_default="0.77",
    help="Multiply the log-odds of the model's answers by this. A number under 1 makes them less extreme.",
)
@options.max_failed
@option(
    "--max-degraded",
    type=click.IntRange(min=0),
    metavar="N",
    section=options.FAILURES,
    show_default="no limit",
    help="Exit with status 3 if more than N reports are degraded, which means unread or with a finding left blank.",
)
def command(
    studies: Path, out: Path | None, dry_run: Path | None, max_failed: int, max_degraded: int | None, **settings: Any
) -> None:
    """Turn radiology reports into labels to train on.

    STUDIES is a table with a study's ID and its report in each row. For each study and finding, the output has a score
    from 0 to 1, a confidence, and a state: present, minor, uncertain, absent, or silent if the report says nothing
    about it.

    A report that cannot be read is named, and its row is left blank. It counts as degraded if it is empty, garbled, in
    an unknown language, about the other knee or about none of the findings. It counts as failed if it has over 100,000
    characters, if the language model gives no usable answer, or if your extractor raises an error.

    \b
    Examples:
      kneekit labels train.csv --out labels.csv
      kneekit labels train.csv --out mine.csv --extractor my_rules:extract
      kneekit labels train.csv --out llm.csv --reader llm \\
          --endpoint http://127.0.0.1:8080/v1 --model NAME
      kneekit labels train.csv --images cache --dry-run preview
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
