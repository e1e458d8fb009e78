"""The notebook that installs a bundle and scores with it. Its text is in ``cells.txt``."""

import json
import re
from pathlib import Path

from kneekit.bundling.contents import BUNDLE_FORMAT

_CELLS = Path(__file__).with_name("cells.txt")


def notebook_json(time_budget: float) -> str:
    """The notebook, in nbformat 4.5, with ``time_budget`` in seconds."""
    text = _CELLS.read_text(encoding="utf-8").replace("@TIME_BUDGET@", f"{time_budget:.10g}")
    text = text.replace("@FORMAT@", str(BUNDLE_FORMAT))
    _, *parts = re.split(r"(?m)^# %% (markdown|code)\n", text)
    cells: list[dict[str, object]] = [
        {"cell_type": kind, "id": f"cell-{number}", "metadata": {}, "source": source.rstrip().splitlines(keepends=True)}
        | ({"execution_count": None, "outputs": []} if kind == "code" else {})
        for number, (kind, source) in enumerate(zip(parts[::2], parts[1::2], strict=True))
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells}
    return json.dumps(notebook, indent=1) + "\n"
