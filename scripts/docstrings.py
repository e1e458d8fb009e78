"""Adapt the docstrings to mkdocstrings as the manual is built. ``mkdocs.yml`` names this file."""

import re
from typing import Any

import griffe

ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):`~?")
EXAMPLE = re.compile(r"^Example:$", re.MULTILINE)


class MarkdownDocstrings(griffe.Extension):
    """Show a Sphinx role as plain code, and an example as highlighted Python, which needs the title ``Examples``."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub("Examples:", ROLE.sub("`", obj.docstring.value))
