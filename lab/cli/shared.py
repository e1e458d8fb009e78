"""Options and output that the lab's commands share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.advice import ADVICE, ADVISE_THEMSELVES, NOTHING
from kneekit.cli.console import plain, print_json, print_table, say
from kneekit.cli.help import Function, option
from kneekit.errors import OutputError
from kneekit.notices import Notice, by_code

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lab.confusion import Rates
    from lab.fusion.fused import FittedRates

# Each with the metadata to leave out, so that the same result gives the same bytes.
FIGURE_FORMATS = {".png": "Software", ".svg": "Date", ".pdf": "CreationDate"}
MOST_SOURCES_SHOWN = 20

toy_steps = option(
    "--steps", type=int, metavar="N", default=8000, show_default=True, help="The number of training steps in each run."
)
toy_seed = option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=11,
    show_default=True,
    help="The seed of the annotators' random errors.",
)
plot = option("--plot", type=options.PATH, metavar="FILE", help="Draw the result, as a .png, .svg or .pdf file.")
tables = click.argument("tables", type=options.PATH, nargs=-1, required=True)
_TRUTH = "The annotations: a table of labels that you trust, for some of the studies, such as train.csv."
truth = option("--truth", type=options.PATH, required=True, metavar="TABLE", help=_TRUTH)
optional_truth = option("--truth", type=options.PATH, metavar="TABLE", help=_TRUTH)
folds = option(
    "--folds",
    type=options.PATH,
    metavar="FILE",
    help="A table of each study's fold, such as `kneekit split` writes. Its test set's annotations are not used.",
)
sources = option(
    "--source",
    "sources",
    multiple=True,
    metavar="COLUMN",
    section=options.TABLES,
    help="In one table such as Case,Anna,Ben, a source's column. Repeat it for each, and give one --finding.",
)
source_column = option(
    "--source-column",
    metavar="COLUMN",
    section=options.TABLES,
    help="In one table such as Case,Reader,ACL, the column that names each row's source.",
)
truth_blank = option(
    "--blank",
    multiple=True,
    metavar="[TABLE:]SCORE",
    section=options.TABLES,
    show_default="not annotated",
    help="What a blank means in the truth, such as 0 for negative. Put a table's file name in front to mean that one.",
)
blank_score = option(
    "--blank-score",
    type=click.FloatRange(0, 1),
    default=0.5,
    metavar="SCORE",
    section=options.TABLES,
    show_default=True,
    help="The score, from 0 to 1, that a blank cell of a compared table counts as.",
)


def compared_tables(command: Function) -> Function:
    """How ``compare`` and ``plan`` read their tables, which must be alike."""
    reading = (options.findings, options.id_column, options.patient_column, options.encoding)
    for add in reversed((*reading, truth_blank, options.empty_rows, options.grades)):
        command = add(command)
    return command


unused_seed = option(
    "--seed", type=int, metavar="N", expose_value=False, help="Has no effect, as this command draws no random numbers."
)


class Numbers(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Numbers with commas between them, such as ``0.4,0.05``."""

    name = "numbers"

    def __init__(self, fewest: int, most: int) -> None:
        self.fewest, self.most = fewest, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        try:
            numbers = tuple(float(part) for part in value.split(","))
        except ValueError:
            numbers = ()
        if not self.fewest <= len(numbers) <= self.most:
            self.fail(
                f"'{value}' is not {param.metavar if param else 'numbers'}, with points for decimals.", param, ctx
            )
        return numbers


def check_plot(path: Path | None, others: Iterable[Path | None] = ()) -> None:
    """Refuse a figure's path before the work is done. ``others`` are the command's inputs and other outputs."""
    from kneekit.files.outputs import check_output  # it loads numpy, which `kneekit lab --help` does without

    if path is not None:
        if path.suffix.lower() not in FIGURE_FORMATS:
            raise OutputError(f"{path}: is no name for a figure. End it in one of {', '.join(FIGURE_FORMATS)}.")
        check_output(path, others)


def save_plot(figure: "Figure", path: Path) -> None:
    from matplotlib import rc_context

    from kneekit.files.outputs import write_page

    suffix, picture = path.suffix.lower(), BytesIO()
    with rc_context({"svg.hashsalt": "lab", "svg.fonttype": "none"}):  # as text, a name in any script can be shown
        figure.savefig(picture, format=suffix[1:], metadata={FIGURE_FORMATS[suffix]: None})
    _warn(write_page(path, picture.getvalue()))
    say(f"Figure: {path}")


def line(text: str = "") -> None:
    click.echo(plain(text))


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def report(
    as_json: bool, result: Mapping[str, object], show: Callable[[], None], notices: Sequence[Notice] = ()
) -> None:
    """Print the result one way or the other, and then every notice."""
    if as_json:
        print_json({**result, "notices": [asdict(notice) for notice in notices]})
    else:
        show()
    _warn(notices)


def _warn(notices: Iterable[Notice]) -> None:
    """Each notice and, once for each code, what to do, unless that is nothing or a notice has just said it."""
    for code, group in by_code(notices).items():
        for notice in group:
            say(f"Warning ({code}): {notice}.")
        advice = NOTHING if code in ADVISE_THEMSELVES else ADVICE.get(code, NOTHING)
        if advice != NOTHING and not any(advice.rstrip(".") in notice.detail for notice in group):
            say(f"  What to do: {advice}")


def rates_as_json(rates: Mapping[str, Mapping[str, "Rates | FittedRates"]]) -> dict[str, dict[str, Any]]:
    """By source: the mean over the findings whose rate is known, and each finding's own. None is unknown."""

    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known) if known else None

    return {
        source: {
            "fpr": mean(each.fpr for each in own.values()),
            "fnr": mean(each.fnr for each in own.values()),
            "findings": {finding: asdict(each) for finding, each in own.items()},
        }
        for source, own in rates.items()
    }


def show_rates(rates: Mapping[str, Mapping[str, "Rates | FittedRates"]]) -> None:
    rows = (
        [source, *("unknown" if own[rate] is None else number(own[rate]) for rate in ("fpr", "fnr"))]
        for source, own in rates_as_json(rates).items()
    )
    print_table(["source", "false-positive rate", "false-negative rate"], rows)
