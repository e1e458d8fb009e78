import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import progress_display, say
from kneekit.cli.help import SectionedCommand, option
from kneekit.cli.summary import finish, notice_log
from kneekit.errors import count_of, some_of
from kneekit.notices import Status

if TYPE_CHECKING:
    from kneekit.inference.updating.changes import TableChanges
    from kneekit.workflows.predict import PredictResult

_ENGINES = {"torch": "torch", "onnx": "ONNX Runtime", "onnx-int8": "ONNX Runtime in INT8"}
_WHERE = "Showing where a finding is"
_AVERAGING = "Averaging"


@click.command("predict", cls=SectionedCommand)
@click.argument("data", metavar="DATA_OR_CACHE", type=options.PATH)
@option(
    "--package",
    type=options.PATH,
    required=True,
    multiple=True,
    metavar="DIR",
    help="The folder that `kneekit train` wrote. Repeat it to average the models of several packages.",
)
@option("--out", type=options.PATH, required=True, metavar="CSV", help="The table to write.")
@option(
    "--update",
    is_flag=True,
    help="Keep the rows that --out already has, and score only the studies that are new or have changed.",
)
@options.split("test")
@options.only
@options.corrections
@option(
    "--explain",
    metavar="UID",
    multiple=True,
    section=_WHERE,
    help="Draw heat maps of this study, in a picture beside --out. Repeat it for several studies.",
)
@option(
    "--locations",
    type=options.PATH,
    metavar="CSV",
    section=_WHERE,
    help="Also write a table of each finding's strongest places, in the patient's coordinates. The package must have "
    "been trained with model.head=spatial.",
)
@option(
    "--combine",
    type=click.Choice(["rank", "probability"]),
    section=_AVERAGING,
    show_default="rank for several uncalibrated models on the competition's layout, otherwise probability",
    help="Average the models' probabilities, or their ranks among the studies.",
)
@option(
    "--groups",
    type=click.Choice(["middle", "disjoint", "sliding"]),
    section=_AVERAGING,
    show_default="the package's predict.groups",
    help="A model reads a series in windows of neighbouring slices. Read only the middle window, windows that do not "
    "overlap, or every window.",
)
@option(
    "--average",
    type=click.Choice(["logits", "probabilities"]),
    section=_AVERAGING,
    show_default="the package's predict.average",
    help="How a model with the head 'slots' averages its answers for those windows.",
)
@option(
    "--time-budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    section=options.MACHINE,
    show_default="no limit",
    help="Finish within this time, by using fewer windows and models when it runs short.",
)
@options.device
@option(
    "--precision",
    type=click.Choice(["auto", "fp32", "fp16", "bf16"]),
    default="auto",
    section=options.MACHINE,
    show_default=True,
    help="The number format on a GPU. On a CPU, fp32 avoids the 8-bit model from `kneekit export`.",
)
@option(
    "--runtime",
    type=click.Choice(["auto", "torch", "onnx"]),
    default="auto",
    section=options.MACHINE,
    show_default=True,
    help="What runs the models. auto uses ONNX Runtime for an exported package on a CPU, and otherwise torch.",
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
    """Give each study a probability for each finding.

    DATA_OR_CACHE is a folder in the competition's layout, any folder of DICOM files, a table that lists NIfTI or .npy
    files, or a cache. You do not need to cache the studies first.

    The output has a row for each study and a column for each finding. A study that fails gets a blank row, and is named
    here and in OUT.json. Such rows are filled in only in a submission, which is the whole test split of the
    competition.

    \b
    Examples:
      kneekit predict data --package package --out submission.csv
      kneekit predict incoming --package package --out scores.csv --update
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
        _update_headline(out, result, result.changes, source)
        if result.changes is not None
        else f"Wrote {out}: {values} for {studies}, {source}."
    )
    finish(headline, result.tally, max_failed, max_degraded)


def _update_headline(out: Path, result: "PredictResult", changes: "TableChanges", source: str) -> str:
    news, status = result.tally.status, result.table.sidecar.status if result.table.sidecar else {}
    old_failures = sum(own is Status.FAILED and uid not in news for uid, own in status.items())
    holds = f"It has {count_of(len(status), 'study', 'studies')}"
    holds += f", of which {old_failures} failed earlier." if old_failures else "."
    counts = ((len(changes.new), "new row"), (len(changes.rescored), "rescored row"))
    rows = " and ".join(count_of(count, noun) for count, noun in counts if count)
    others = _other_changes(changes)
    if rows:
        return " ".join([f"Updated {out}: {rows}, {source}.", *others, holds])
    return " ".join([f"Updated {out}, with no new rows." if others else f"No new rows for {out}.", *others, holds])


def _other_changes(changes: "TableChanges") -> list[str]:
    said = []
    if changes.models:
        said.append("The models or their settings have changed.")
    if changes.calibration:
        said.append("The calibration has changed.")
    if changes.thresholds:
        findings = count_of(len(changes.thresholds), "finding")
        said.append(
            f"The thresholds have changed for {findings} ({some_of(changes.thresholds)}), so run `kneekit results` "
            "or `kneekit evaluate` again."
        )
    return said
