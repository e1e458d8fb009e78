"""Large corpora for the price of small ones."""

from itertools import cycle


def repeated(root, out, studies):
    """A competition root whose training studies are links to the study folders under ``root``, over and over."""
    (out / "train_series").mkdir(parents=True)
    for number, folder in zip(range(studies), cycle(sorted((root / "train_series").iterdir())), strict=False):
        (out / "train_series" / f"1.9.{number}").symlink_to(folder)
    return out
