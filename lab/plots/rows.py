"""What the figures with one named row a line share."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from kneekit.plots.figures import tidy

LONGEST_NAME = 40


def literal(name: str) -> str:
    """A user's name as matplotlib should show it: short, and never read as a formula."""
    half = LONGEST_NAME // 2  # both ends are kept, as names can differ at either
    short = name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
    return "".join(char if char.isprintable() else "\ufffd" for char in short).replace("$", r"\$")


def name_rows(axes: Axes, names: Sequence[str]) -> Axes:
    """Row ``i`` is at ``y = i``, from the top."""
    axes.set_yticks(range(len(names)), [literal(name) or "all" for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    return tidy(axes)
