"""Turn MRNet's layout into a volume list and label tables.

    python examples/mrnet.py MRNet-v1.0 mrnet
    kneekit cache mrnet/volumes.csv --out cache
    kneekit train cache --labels mrnet/train.csv --finding abnormal --finding acl --finding meniscus --out package

MRNet records neither spacing nor side, so kneekit assumes a scale, mirrors nothing, and says so.
"""

import sys
from pathlib import Path

import pandas as pd

FINDINGS = ("abnormal", "acl", "meniscus")
SERIES = {"sagittal": ("T2", 1), "coronal": ("T1", 0), "axial": ("PD", 1)}  # weighting and fat suppression


def convert(mrnet: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for split in ("train", "valid"):
        columns = [
            pd.read_csv(mrnet / f"{split}-{finding}.csv", names=["case", finding], index_col="case")
            for finding in FINDINGS
        ]
        labels = pd.concat(columns, axis="columns")
        labels.index = pd.Index([f"{case:04d}" for case in labels.index], name="StudyInstanceUID")
        labels.to_csv(out / f"{split}.csv")
        for case in labels.index:
            for plane, contrast in SERIES.items():
                rows.append((case, (mrnet / split / plane / f"{case}.npy").resolve(), plane, *contrast))
    header = ["StudyInstanceUID", "path", "plane", "weighting", "fat_suppressed"]
    pd.DataFrame(rows, columns=header).to_csv(out / "volumes.csv", index=False)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python mrnet.py MRNET_FOLDER OUT_FOLDER")
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
