"""One self-contained HTML page. Every text is escaped, and the page may load nothing and run nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from kneekit.plots.charts import LineChart
from kneekit.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    title: str
    note: str = ""
    figure: "Figure | None" = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    minor: bool = False
    """It belongs under the section before it."""
    charts: Sequence[LineChart] = ()


def _embedded(figure: "Figure") -> str:
    from kneekit.plots.figures import data_uri, png_bytes  # a page without figures does not wait for matplotlib

    return data_uri(png_bytes(figure))


@cache
def _templates() -> Environment:
    pages = Environment(loader=PackageLoader("kneekit.plots"), autoescape=True, undefined=StrictUndefined)
    pages.filters["embedded"] = _embedded
    return pages


def render_page(title: str, lead: str, sections: Sequence[Section]) -> str:
    return render_template("page.html", title=title, lead=lead, sections=list(sections))


def render_template(name: str, **values: object) -> str:
    return _templates().get_template(name).render(version=__version__, **values)
