import math
from pathlib import Path
from typing import Any

import click

from kneekit.cli import options
from kneekit.cli.console import print_table, report_notices, say

_TITLES = ("Finding", "Positives", "Negatives", "Slope", "Intercept", "Threshold", "Brier before", "Brier after")


@click.command("calibrate")
@click.argument("package", type=options.PATH)
@click.option("--truth", type=options.PATH, required=True, help="Annotations of its held-out studies.")
@click.option(
    "--threshold",
    multiple=True,
    metavar="X",
    help="youden, sensitivity=0.9, a number, or ACL=0.2 for one finding.  [default: youden]",
)
@click.option("--predictions", type=options.PATH, help="Fit on this table from `predict`, not on the package's folds.")
@click.option("--folds", type=options.PATH, metavar="FILE", help="Also leave out this folds file's test set.")
@options.patient_column
@options.label_tables
def command(package: Path, truth: Path, **settings: Any) -> None:
    """Calibrate a package on held-out predictions, and choose its thresholds.

    `predict` then applies the calibration, and records the thresholds for `evaluate` and `results`.

    Example: kneekit calibrate package --truth truth.csv --threshold sensitivity=0.9
    """
    from kneekit.workflows.calibrate import calibrate

    result = calibrate(package, truth, **settings)
    rows = [
        [finding, str(positives), str(negatives), *("-" if math.isnan(value) else f"{value:.3f}" for value in figures)]
        for finding, positives, negatives, *figures in result.table.itertuples(name=None)
    ]
    print_table(_TITLES, rows)
    say(f"Calibrated {package} on {result.studies} held-out studies. The Brier score after it is cross-validated.")
    report_notices(result.notices)
