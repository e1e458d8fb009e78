from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from lab.cli import shared

if TYPE_CHECKING:
    from kneekit.scoring.auc import Estimate
    from lab.comparison.results import Comparison, Gap

MACRO = "macro"


@click.command("compare")
@shared.tables
@shared.truth
@click.option("--worklist", type=options.PATH, help="The list from `plan`, filled in.")
@shared.blank_score
@click.option("--resamples", type=int, default=2000, show_default=True, help="Of the bootstrap.")
@options.seed
@shared.plot
@options.findings
@options.id_column
@options.encoding
@shared.truth_blank
@options.empty_rows
@options.grades
@options.as_json
def command(tables: tuple[Path, ...], truth: Path, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Tell whether one label table is better than another.

    TABLES are two or more label tables, or packages, which are compared by their out-of-fold predictions. With few
    annotations, "cannot tell" is the usual verdict; `kneekit lab plan` lists what to annotate next.

    Example: kneekit lab compare rules.csv llm.csv --truth data/train.csv --plot forest.png
    """
    if len(tables) < 2:
        raise click.UsageError("Give two or more tables. To score one, use `kneekit evaluate`.")
    from lab.workflows.compare import compare

    shared.check_plot(plot, [*tables, truth, settings["worklist"]])
    result = compare(tables, truth, **settings)
    shared.report(as_json, result.as_json(), lambda: _show(result), result.notices)
    if plot:
        from lab.plots.comparison import forest_figure

        shared.save_plot(forest_figure(result), plot)


def _auc(estimate: "Estimate | None") -> str:
    return "-" if estimate is None else "{:.3f} ({:.2f} to {:.2f})".format(estimate.auc, *estimate.interval)


def _gap(gap: "Gap") -> list[str]:
    span = "{:+.3f} to {:+.3f}".format
    cells = [f"{gap.delong.difference:+.3f}", span(gap.delong.low, gap.delong.high), span(*gap.bootstrap)]
    if gap.powered:
        cells.append(f"{gap.powered.difference:+.3f} ({span(gap.powered.low, gap.powered.high)})")
    return [*cells, f"{gap.p_adjusted:.3f}"]


def _show(result: "Comparison") -> None:
    cards = list(result.tables.values())
    title = "AUC" if result.measures == "accuracy" else "Agreement with a derived truth, as AUC,"
    shared.line(f"{title} on {result.studies} annotated studies, with 95% Hanley-McNeil intervals")
    rows = [
        [finding, str(max(card.findings[finding].positives for card in cards))]
        + [_auc(card.findings[finding].estimate) for card in cards]
        for finding in cards[0].findings
        if finding not in result.dropped
    ]
    print_table(["finding", "positives", *result.tables], [*rows, [MACRO, "", *(_auc(card.macro) for card in cards)]])
    header = ["finding", "difference", "paired DeLong", "paired bootstrap"]
    header += ["prediction-powered"] * bool(result.worklist_cells) + ["p (Holm)"]
    for pair in result.pairs:
        if pair.macro is None:
            continue
        shared.line(f"\n{pair.first} minus {pair.second}, with 95% intervals")
        print_table(header, ([name, *_gap(gap)] for name, gap in (*pair.findings.items(), (MACRO, pair.macro))))
    shared.line()
    for pair in result.pairs:
        shared.line(f"Verdict on {pair.first} and {pair.second}: {pair.verdict}, because {pair.reason}.")
    if not result.worklist_cells and any(
        not (pair.better or pair.obstacle) and pair.macro and pair.macro.delong.se for pair in result.pairs
    ):
        shared.line("`kneekit lab plan` lists the cells whose annotation would best settle it.")
