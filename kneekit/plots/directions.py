"""Marks on a canonical slice that say which way is which."""

from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from kneekit.vocabulary import Plane, Side


def knee_in_words(side: Side) -> str:
    return {Side.LEFT: "left knee", Side.RIGHT: "right knee", Side.UNKNOWN: "side unknown"}[side]


def edge_names(plane: Plane, side: Side) -> tuple[str, str, str, str]:
    """What lies at the top, the bottom, the left and the right. A knee of unknown side has no known medial."""
    vertical = ("anterior", "posterior") if plane is Plane.AXIAL else ("superior", "inferior")
    if plane is Plane.SAGITTAL:
        return *vertical, "anterior", "posterior"
    return *vertical, *(("patient's right", "patient's left") if side is Side.UNKNOWN else ("medial", "lateral"))


def mark_directions(axes: Axes, plane: Plane, side: Side) -> None:
    places = (
        (0.5, 0.99, "center", "top"),
        (0.5, 0.01, "center", "bottom"),
        (0.01, 0.5, "left", "center"),
        (0.99, 0.5, "right", "center"),
    )
    for name, (x, y, across, down) in zip(edge_names(plane, side), places, strict=True):
        text = axes.text(
            x, y, name, transform=axes.transAxes, ha=across, va=down, rotation=90 if down == "center" else 0
        )
        text.set(fontsize=7, color="white", path_effects=[withStroke(linewidth=1.5, foreground="black")])
