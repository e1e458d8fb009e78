import math
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, report_notices, say
from kneekit.cli.help import SectionedCommand, option

_TITLES = ("Finding", "Positives", "Negatives", "Slope", "Intercept", "Threshold", "Brier before", "Brier after")


@click.command("calibrate", cls=SectionedCommand)
@click.argument("package", type=options.PATH)
@option(
    "--truth",
    type=options.PATH,
    required=True,
    metavar="TABLE",
    help="The true labels of studies that the models were not trained on.",
)
@option(
    "--threshold",
    multiple=True,
    metavar="X",
    show_default="youden",
    help="How to choose the score above which a finding is positive. 'youden' makes sensitivity plus specificity "
    "largest, and sensitivity=0.9 finds that share of the positives. Or give a number, or ACL=0.2 for one "
    "finding.",
)
@option(
    "--predictions",
    type=options.PATH,
    metavar="TABLE",
    help="Use this table, which `kneekit predict` made with PACKAGE, in place of the out-of-fold predictions.",
)
@option(
    "--folds",
    type=options.PATH,
    metavar="FILE",
    help="Leave out the test set of this file from `kneekit split`, even if PACKAGE was not trained with it.",
)
@options.label_tables
@options.patient_column
def command(package: Path, truth: Path, **settings: Any) -> None:
    """Calibrate a package's probabilities, and choose its thresholds.

    PACKAGE is the folder that `kneekit train` wrote. Calibration adjusts its scores so that, of the studies that score
    0.3, about 30% have the finding. It is fitted on the out-of-fold predictions: those that each model made for the
    studies that it was not trained on.

    The result is stored in the package. `kneekit predict` then applies it, and passes the thresholds on to `kneekit
    evaluate` and `kneekit results`.

    \b
    Example:
      kneekit calibrate package --truth truth.csv --threshold sensitivity=0.9
    """
    from kneekit.workflows.calibrate import calibrate

    result = calibrate(package, truth, **settings)
    rows = [
        [finding, str(positives), str(negatives), *("-" if math.isnan(value) else f"{value:.3f}" for value in figures)]
        for finding, positives, negatives, *figures in result.table.itertuples(name=None)
    ]
    print_table(_TITLES, rows)
    say(
        f"Calibrated {package} on {result.studies} held-out studies. The Brier score is the mean squared error of the "
        "probabilities, so lower is better. 'Brier after' is cross-validated."
    )
    say(
        "Tables that were predicted before keep their old probabilities and thresholds, also in `kneekit results` and "
        "`kneekit evaluate`, until you run `kneekit predict` on them again. With --update, it keeps their rows."
    )
    report_notices(result.notices)
