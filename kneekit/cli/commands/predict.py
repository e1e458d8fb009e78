import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, say
from kneekit.cli.summary import finish, notice_log
from kneekit.errors import count_of
from kneekit.notices import Status

if TYPE_CHECKING:
    from kneekit.workflows.predict import PredictResult

_ENGINES = {"torch": "torch", "onnx": "ONNX Runtime", "onnx-int8": "ONNX Runtime in INT8"}


@click.command("predict")
@click.argument("data", metavar="DATA_OR_CACHE", type=options.PATH)
@click.option(
    "--package",
    type=options.PATH,
    required=True,
    multiple=True,
    help="The folder that `train` wrote. Repeat it to use the members of several.",
)
@click.option("--out", type=options.PATH, required=True, help="The table to write.")
@click.option(
    "--update", is_flag=True, help="Keep the table's rows, and score only the studies that are new or have changed."
)
@options.split("test")
@click.option(
    "--combine",
    type=click.Choice(["rank", "probability"]),
    help="How members are averaged.  [default: several on a competition root by rank, else by probability]",
)
@click.option("--groups", type=click.Choice(["middle", "disjoint", "sliding"]), help="Overrule predict.groups.")
@click.option("--average", type=click.Choice(["logits", "probabilities"]), help="Overrule predict.average.")
@options.only
@options.corrections
@click.option("--explain", metavar="UID", multiple=True, help="Draw this study's heat maps, in a picture beside --out.")
@click.option(
    "--locations",
    type=options.PATH,
    help="Also write this table of each finding's strongest places in the patient. Needs model.head=spatial.",
)
@click.option(
    "--time-budget", type=click.FloatRange(min=0, min_open=True), metavar="SECONDS", help="Finish within this."
)
@options.device
@click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "fp16", "bf16"]),
    default="auto",
    help="On a GPU. On a CPU, fp32 passes over an export's INT8 model.",
)
@click.option(
    "--runtime",
    type=click.Choice(["auto", "torch", "onnx"]),
    default="auto",
    show_default=True,
    help="auto is torch on a GPU, and on a CPU ONNX Runtime for what `export` has made.",
)
@options.workers
@options.log
@options.max_failed
@options.max_degraded
def command(
    data: Path,
    package: tuple[Path, ...],
    out: Path,
    time_budget: float | None,
    log: Path | None,
    max_failed: int,
    max_degraded: int | None,
    **settings: Any,
) -> None:
    """Write a probability for every study and finding.

    Studies stream from DICOM, with no cache. A study that fails gets a blank row, and is named here and in the sidecar.
    Only a submission, the whole test split of a competition root, has such rows filled in.

    Example: kneekit predict data --package package --out submission.csv
    """
    started = time.monotonic()
    from kneekit.workflows.predict import predict

    left = time_budget and time_budget - (time.monotonic() - started)  # the imports take a moment
    with notice_log(log, [data, *package, out, settings["locations"]]) as notices, progress_display() as progress:
        result = predict(data, package, out, time_budget=left, progress=progress, **settings)
        notices += result.tally.notices
    for path in filter(None, [*result.figures, settings["locations"] if result.engines else None]):
        say(f"Wrote {path}.")
    studies = count_of(len(result.table.uids), "study", "studies")
    values = "ranks" if result.combine == "rank" else "probabilities"
    members = f"the {result.combine} mean of {result.members} members" if result.members > 1 else "one member"
    engines = " and ".join(dict.fromkeys(_ENGINES[engine] for engine in result.engines.values()))
    source = f"from {members} on {', '.join(result.devices)}, with {engines}"
    headline = (
        _update_headline(out, result, source)
        if settings["update"]
        else f"Wrote {out}: {values} for {studies}, {source}."
    )
    finish(headline, result.tally, max_failed, max_degraded)


def _update_headline(out: Path, result: "PredictResult", source: str) -> str:
    news, status = result.tally.status, result.table.sidecar.status if result.table.sidecar else {}
    old_failures = sum(own is Status.FAILED and uid not in news for uid, own in status.items())
    holds = f"It has {count_of(len(status), 'study', 'studies')}"
    holds += f", of which {old_failures} failed earlier." if old_failures else "."
    if not news:
        return f"No new rows for {out}. {holds}"
    return f"Updated {out}: {count_of(len(news), 'new row', 'new rows')}, {source}. {holds}"
