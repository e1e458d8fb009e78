"""Options and output that the lab's commands share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from io import BytesIO
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import plain, print_json, print_table, say
from kneekit.errors import OutputError
from kneekit.notices import Notice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lab.confusion import Rates

# Each with the metadata to leave out, so that the same result gives the same bytes.
FIGURE_FORMATS = {".png": "Software", ".svg": "Date", ".pdf": "CreationDate"}

plot = click.option("--plot", type=options.PATH, metavar="FILE", help="Draw a figure: .png, .svg or .pdf.")
tables = click.argument("tables", type=options.PATH, nargs=-1, required=True)
truth = click.option("--truth", type=options.PATH, required=True, help="The annotations, as in train.csv.")
truth_blank = click.option(
    "--blank",
    multiple=True,
    metavar="[TABLE:]SCORE",
    help="What a blank means in the truth, or in the table that is named.  [default: not annotated]",
)
blank_score = click.option(
    "--blank-score", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="The score of a table's blank."
)
unused_seed = click.option("--seed", type=int, expose_value=False, help="Changes nothing: no chance is involved.")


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
    for notice in notices:
        say(f"Warning ({notice.code}): {notice}.")


def rates_as_json(rates: Mapping[str, Mapping[str, "Rates"]]) -> dict[str, dict[str, Any]]:
    """By source: the mean over findings, and each finding's own. A source with no known rate has None."""
    return {
        source: {
            "fpr": fmean(each.fpr for each in own.values()) if own else None,
            "fnr": fmean(each.fnr for each in own.values()) if own else None,
            "findings": {finding: asdict(each) for finding, each in own.items()},
        }
        for source, own in rates.items()
    }


def show_rates(rates: Mapping[str, Mapping[str, "Rates"]]) -> None:
    means = rates_as_json(rates).items()
    rows = ([source, number(own["fpr"]), number(own["fnr"])] for source, own in means)
    print_table(["source", "false-positive rate", "false-negative rate"], rows)
