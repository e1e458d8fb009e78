from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from lab.cli import shared

if TYPE_CHECKING:
    from kneekit.scoring.auc import Estimate
    from lab.comparison.difference import Difference
    from lab.comparison.results import Comparison, Pair

MACRO = "macro"


@click.command("compare", cls=SectionedCommand)
@shared.tables
@shared.truth
@option(
    "--worklist",
    type=options.PATH,
    metavar="FILE",
    help="The list that `kneekit lab plan` wrote, with its labels filled in.",
)
@shared.blank_score
@option(
    "--resamples", type=int, metavar="N", default=2000, show_default=True, help="How many samples the bootstrap draws."
)
@options.seed
@shared.plot
@shared.compared_tables
@options.as_json
def command(tables: tuple[Path, ...], truth: Path, plot: Path | None, as_json: bool, **settings: Any) -> None:
    """Tell whether one label table is better than another.

    TABLES are two or more label tables, or packages, which stand for their out-of-fold predictions. Each is scored by
    its AUC on the studies that --truth annotates. If one table has graded scores and another only a few levels, such
    as 0 and 1, the gain from grading is shown apart, and does not count towards the verdict.

    With few annotated studies, the usual verdict is "cannot tell". `kneekit lab plan` lists what to annotate next.

    \b
    Example:
      kneekit lab compare rules.csv llm.csv --truth train.csv --plot forest.png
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


def _span(gap: "Difference") -> str:
    return f"{gap.low:+.3f} to {gap.high:+.3f}"


def _with_span(gap: "Difference") -> str:
    return f"{gap.difference:+.3f} ({_span(gap)})"


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _show(result: "Comparison") -> None:
    _show_aucs(result)
    for pair in result.pairs:
        _show_gaps(pair)
    shared.line()
    for pair in result.pairs:
        shared.line(f"Verdict on {pair.first} and {pair.second}: {pair.verdict}, because {pair.reason}.")
        if pair.macro and pair.macro.like_for_like:
            shared.line(
                f"Of the difference of {pair.macro.as_given.difference:+.3f}, {pair.macro.from_grading:+.3f} comes "
                f"from grading, and {pair.macro.like_for_like.difference:+.3f} remains like for like."
            )
    if not result.worklist_cells and any(not (pair.better or pair.obstacle or pair.is_a_tie) for pair in result.pairs):
        shared.line("To settle it, annotate the cells that `kneekit lab plan` lists.")


def _show_aucs(result: "Comparison") -> None:
    cards = list(result.tables.values())
    title = "AUC" if result.measures == "accuracy" else "Agreement with a derived truth, as AUC,"
    whose = f" of {result.patients} patients" if result.patients < result.studies else ""
    shared.line(f"{title} on {result.studies} annotated studies{whose}, with 95% intervals")
    rows = [
        [finding, str(max(card.findings[finding].positives for card in cards))]
        + [_auc(card.findings[finding].estimate) for card in cards]
        for finding in cards[0].findings
        if finding not in result.dropped
    ]
    print_table(["finding", "positives", *result.tables], [*rows, [MACRO, "", *(_auc(card.macro) for card in cards)]])


def _show_gaps(pair: "Pair") -> None:
    """The adjusted p-values stand beside the difference that they test."""
    if pair.macro is None:
        return
    header = ["finding", "difference", "by bootstrap", *(["with the worklist"] if pair.macro.powered else [])]
    as_given, alike = [], []
    for name, gap in (*pair.findings.items(), (MACRO, pair.macro)):
        row = [name, _with_span(gap.delong), _span(gap.bootstrap), *([_with_span(gap.powered)] if gap.powered else [])]
        if gap.like_for_like is None:
            as_given.append([*row, _p(gap.p_adjusted)])
        else:
            as_given.append(row)
            alike.append([name, f"{gap.from_grading:+.3f}", _with_span(gap.like_for_like), _p(gap.p_adjusted)])
    shared.line(f"\n{pair.first} minus {pair.second}, with 95% intervals")
    print_table(header if pair.cut else [*header, "adjusted p"], as_given)
    if pair.cut:
        how = "at 0.5, or to the nearest level" if pair.cut.by == "score" else "so that each level gets as many studies"
        shared.line("\nFiner grading alone raises an AUC, so the tables are also compared like for like.")
        for finer in dict.fromkeys(pair.cut.finer.values()):
            own = [finding for finding, name in pair.cut.finer.items() if name == finer]
            where = "" if len(own) == len(pair.findings) else f" for {', '.join(own)}"
            shared.line(f"{finer} is cut to the other table's levels{where} ({how}).")
        print_table(["finding", "from grading", "like for like", "adjusted p"], alike)
