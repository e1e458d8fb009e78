"""The layout of ``--help``: the usual options come first, and the others follow under titles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])

USUAL = "Options"
_WIDEST_NAME = 24  # characters; the text of a longer option starts on the next line


class _Option(click.Option):
    def __init__(self, *declarations: Any, section: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)  # as in "x>=1"; the error for a value outside the range still gives it
        if isinstance(self.show_default, str):
            extra["default"] = self.show_default  # without click's brackets
        return extra


def option(*names: str, section: str = USUAL, **settings: Any) -> Callable[[Function], Function]:
    """``click.option``, for an option that a :class:`SectionedCommand` lists under the title ``section``."""
    return click.option(*names, cls=_Option, section=section, **settings)


class SectionedCommand(click.Command):
    """A command whose help lists its options by section, in the order in which the sections first appear."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {USUAL: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(parameter.section if isinstance(parameter, _Option) else USUAL, []).append(row)
        write_sections(formatter, sections)


def write_sections(formatter: click.HelpFormatter, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
    """Write names and their texts under titles, with the texts of all the sections in one column."""
    width = min(_WIDEST_NAME, max(len(name) for rows in sections.values() for name, _ in rows))
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows], col_max=width)
