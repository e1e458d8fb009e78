from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table
from kneekit.cli.help import SectionedCommand, option
from kneekit.errors import count_of
from lab.cli import shared

if TYPE_CHECKING:
    from lab.fusion.agreement import Agreement
    from lab.fusion.beyond_chance import WithInterval

DISAGREEMENTS_SHOWN = 5
PAIRS_SHOWN = 15  # with more, each finding shows only its least alike pair


@click.command("agree", cls=SectionedCommand)
@shared.tables
@shared.optional_truth
@option("--out", type=options.PATH, metavar="CSV", help="Write every disagreement to this table.")
@option(
    "--order",
    metavar="CLASS,CLASS,...",
    help="A long table's classes from the lowest up, as in none,mild,severe. Weighted kappa needs an order.",
)
@shared.folds
@shared.plot
@shared.sources
@shared.source_column
@options.label_tables
@options.patient_column
@options.as_json
@shared.unused_seed
def command(
    tables: tuple[Path, ...], out: Path | None, order: str | None, plot: Path | None, as_json: bool, **settings: Any
) -> None:
    """Find the weakest source, and measure how far the sources agree.

    A source is anyone or anything that labels studies, such as a reader, a rule set or a model. TABLES are two or
    more label tables, one for each source, or one long table with the columns item, source, label and optionally
    finding. For one spreadsheet with a column or a row for each source, add --source or --source-column.

    A score above 0.5 is positive. A blank, a silent cell and a score of 0.5 are left out.

    With --truth, each source's sensitivity and specificity are counted against the annotations. Without it they are
    estimated from the votes, which takes three or more sources that do not copy each other. Kappa and alpha measure
    agreement beyond chance. They are not accuracy, since sources that share a mistake agree.

    \b
    Example:
      kneekit lab agree a.csv b.csv --truth train.csv --out disagreements.csv
    """
    from lab.workflows.agree import agree

    shared.check_plot(plot, [*tables, settings["truth"], settings["folds"], out])
    result = agree(tables, out, order=order or (), **settings)

    def show() -> None:
        _show_sources(result)
        _show_agreement(result)
        _show_disagreements(result, out)

    shared.report(as_json, result.as_json(), show, result.notices)
    if plot:
        from lab.plots.agreement import agreement_figure

        shared.save_plot(agreement_figure(result), plot)


def _shown(figure: "WithInterval | None") -> str:
    return figure.shown() if figure else "unknown"


def _show_sources(result: "Agreement") -> None:
    accuracy = result.accuracy
    shared.line(f"{accuracy.verdict}\n{accuracy.note}.")
    if accuracy.basis == "unknown":
        return
    rows = []
    for name in accuracy.weakest_first[: shared.MOST_SOURCES_SHOWN]:
        own = accuracy.sources[name].overall
        mark = "weakest" if name == accuracy.weakest else ""
        rows.append([name, _shown(own.sensitivity), _shown(own.specificity), _shown(own.youden), mark])
    shared.line()
    print_table(["source", "sensitivity", "specificity", "their sum less 1", ""], rows)
    if len(rows) < len(result.sources):
        shared.line(f"These are the {len(rows)} weakest of {len(result.sources)}; --json gives them all.")
    if len(result.classes) > 2:
        shared.line("Each class is set against the rest, and the rates are pooled; --json gives each class's.")
    elif result.classes[-1] != "1":
        shared.line(f"Here '{result.classes[-1]}' counts as positive. With --order, the last class does.")
    if len(accuracy.weakest_by_finding) > 1:
        rows = []
        for finding, name in accuracy.weakest_by_finding.items():
            own = accuracy.sources[name].findings[finding]
            rows.append([finding, name, _shown(own.sensitivity), _shown(own.specificity)])
        shared.line()
        header = ["finding" if len(result.classes) == 2 else "class", "lowest source", "sensitivity", "specificity"]
        print_table(header, rows, left=2)


def _show_agreement(result: "Agreement") -> None:
    shared.line("\nAgreement beyond chance, where 1 is perfect and 0 is none. Brackets hold 95% intervals.\n")
    disputed, is_graded = Counter(each.finding for each in result.disagreements), bool(result.ordinal_alpha)
    rows = []
    for finding, alpha in result.alpha.items():
        ordinal = [_shown(result.ordinal_alpha[finding])] if is_graded else []
        mean = shared.number(result.kappa[finding], ".2f")
        rows.append([finding or "all", _shown(alpha), *ordinal, mean, str(disputed[finding])])
    print_table(["finding", "Krippendorff's alpha", *["ordinal alpha"] * is_graded, "mean kappa", "disputed"], rows)

    are_few = sum(map(len, result.pairs.values())) <= PAIRS_SHOWN
    rows = []
    for finding, pairs in result.pairs.items():
        known = sorted((kappa.kappa, names) for names, kappa in pairs.items() if kappa.kappa is not None)
        for _, names in known if are_few else known[:1]:
            kappa = pairs[names]
            weighted = [_shown(kappa.weighted_kappa)] if is_graded else []
            rows.append([finding or "all", " and ".join(names), _shown(kappa.plain), *weighted, str(kappa.items)])
    if rows:
        shared.line()
        pair = "pair" if are_few else "least alike pair"
        print_table(["finding", pair, "kappa", *["weighted kappa"] * is_graded, "items"], rows, left=2)
    if len(result.classes) > 2 and not is_graded:
        shared.line("If the classes are grades, give their --order to get weighted kappa too.")


def _show_disagreements(result: "Agreement", out: Path | None) -> None:
    shared.line(f"\n{count_of(len(result.disagreements), 'disagreement')}{f', all in {out}' if out else ''}.")
    for each in result.disagreements[:DISAGREEMENTS_SHOWN]:
        by_label = {label: [s for s, own in each.labels.items() if own == label] for label in each.labels.values()}
        sides = (
            f"{label} from {', '.join(who) if len(who) < 4 else f'{len(who)} sources'}"
            for label, who in sorted(by_label.items())
        )
        shared.line(f"  {each.item}{f', {each.finding}' if each.finding else ''}: {'; '.join(sides)}")
    if len(result.disagreements) > DISAGREEMENTS_SHOWN and not out:
        shared.line("  --out FILE lists them all.")
