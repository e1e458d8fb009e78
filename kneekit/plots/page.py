"""One self-contained HTML page. Every text is escaped, and the page may load nothing and run nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from kneekit.plots.figures import data_uri, png_bytes
from kneekit.version import __version__


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    figure: Figure | None = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    minor: bool = False
    """It belongs under the section before it."""


def render_page(title: str, lead: str, sections: Sequence[Section]) -> str:
    return render_template("page.html", title=title, lead=lead, sections=list(sections))


def render_template(name: str, **values: object) -> str:
    pages = Environment(loader=PackageLoader("kneekit.plots"), autoescape=True, undefined=StrictUndefined)
    pages.filters["embedded"] = lambda figure: data_uri(png_bytes(figure))
    return pages.get_template(name).render(version=__version__, **values)
