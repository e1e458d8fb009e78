"""What all figures share: their look, and how they leave as a file or as part of a page."""

import base64
import io
import warnings

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import write_page
from kneekit.notices import Notice

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#7a828c"
DPI = 110


def new_figure(width: float, height: float) -> Figure:
    """Not through pyplot, which would keep global state and choose a backend for the user's program."""
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def png_bytes(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", bbox_inches="tight", metadata={"Software": None})
    return content.getvalue()


def svg_bytes(figure: Figure) -> bytes:
    """Its text stays text, so that it can be edited and any alphabet shows. The same figure gives the same bytes."""
    content = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kneekit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's own fonts draw the text
        figure.savefig(content, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return content.getvalue()


def printable(text: str) -> str:
    """Without the control characters that XML cannot hold."""
    return "".join(char if char.isprintable() else " " for char in text)


def data_uri(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def save_figure(figure: Figure, path: PathLike) -> list[Notice]:
    return write_page(path, png_bytes(figure))
