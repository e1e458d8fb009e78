"""``kneekit explain``."""

import sys
from pathlib import Path

import click

from kneekit.cli import options
from kneekit.cli.console import plain, print_json, print_table, report_notices
from kneekit.cli.help import SectionedCommand, option
from kneekit.findings import State
from kneekit.vocabulary import Side

_COLOURS = {State.PRESENT: "red", State.UNCERTAIN: "magenta", State.MINOR: "yellow", State.ABSENT: "green"}


@click.command("explain", cls=SectionedCommand)
@click.argument("source", type=click.Path(path_type=Path, allow_dash=True), required=False)
@option("--study", metavar="UID", help="If SOURCE is a table, the study whose report to show.")
@option("--text", help="The report itself, in place of SOURCE.")
@option(
    "--side",
    type=click.Choice(["L", "R"], case_sensitive=False),
    help="The knee that was scanned, for a report that describes both.",
)
@option(
    "--terms",
    is_flag=True,
    help="Also list what the reader takes each word to mean. This helps when you write a lexicon.",
)
@options.lexicons
@options.scores
@options.as_json
@options.id_column
@options.report_column
@options.encoding
def command(
    source: Path | None,
    study: str | None,
    text: str | None,
    side: str | None,
    terms: bool,
    lexicons: tuple[Path, ...],
    scores: Path | None,
    encoding: str | None,
    id_column: str,
    report_column: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show why one report got its labels.

    SOURCE is a table of reports, a text file, or - for standard input. The command prints the report with the words
    that counted in brackets. It then gives each finding's state, score and confidence, and the rule and the words that
    decided it.

    \b
    Examples:
      kneekit explain train.csv --study 1.2.826.0.1.3680043.8.498.1
      kneekit explain --text "Medial meniscus torn, lateral intact."
    """
    from kneekit.reports.sources import MAX_REPORT_BYTES, TABLE_SUFFIXES, decode_report, read_report_file
    from kneekit.workflows.explain import explain

    if (source is None) == (text is None):
        raise click.UsageError("Give either SOURCE or --text.")
    if study is not None and source in (None, Path("-")):
        raise click.UsageError("--study picks a row of a table. Give the table's path as SOURCE.")
    if source == Path("-"):
        text = decode_report(sys.stdin.buffer.read(MAX_REPORT_BYTES + 1), "standard input", encoding)
    elif source is not None and study is None and source.suffix.lower() not in TABLE_SUFFIXES:
        text = read_report_file(source, encoding)
    result = explain(
        source if text is None and source is not None else text or "",
        Side(side) if side else Side.UNKNOWN,
        study=study,
        lexicons=lexicons,
        scores=scores,
        encoding=encoding,
        id_column=id_column,
        report_column=report_column,
    )
    if as_json:
        print_json(result.as_json())
    else:
        click.echo("".join(_marked(passage, state) for passage, state in result.passages()) + "\n")
        rows = []
        for finding, reading in result.reading.items():
            evidence = " ".join(result.text[slice(*reading.mentions[0].span)].split()) if reading.mentions else ""
            numbers = ["", ""] if result.reading.unread else [f"{reading.score:.2f}", f"{reading.confidence:.2f}"]
            rows.append([finding, reading.state, *numbers, reading.rule, evidence])
        print_table(["Finding", "State", "Score", "Conf", "Rule", "Evidence"], rows, left=6)
        if terms:
            click.echo()
            print_table(["Term", "Tags"], ([word, " ".join(tags) or "?"] for word, tags in result.terms), left=2)
    report_notices(result.reading.notices)


def _marked(passage: str, state: State | None) -> str:
    """Brackets as well as colour, so that the marks survive a pipe."""
    text = plain(passage.replace("\r\n", "\n").replace("\r", "\n"))
    return text if state is None else click.style(f"[{text}]", fg=_COLOURS[state], bold=True)
