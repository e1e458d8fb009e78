"""The review page: one file that loads nothing, and runs only its own script."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from kneekit.files.checksums import short_hash
from kneekit.findings import POSITIVE_ABOVE
from kneekit.reports.llm.definitions import Definitions
from kneekit.reviewing.answers import ANSWER, FINDING, REVIEWER
from kneekit.reviewing.blind import WORKLIST_COLUMNS, is_worklist
from kneekit.reviewing.evidence import MarkedReport
from kneekit.reviewing.queue import AGAINST, CHANCE, SCORE, STATE, ReviewQueue
from kneekit.reviewing.slices import StudyPictures
from kneekit.tables.cells import matching_name
from kneekit.version import __version__
from kneekit.vocabulary import Plane

# Asked whether "ACL" is present, a radiologist would say yes to an intact one.
_QUESTIONS = {
    "ACL": ("Is the ACL torn?", Plane.SAGITTAL),
    "MCL": ("Is the MCL torn?", Plane.CORONAL),
    "Medial Meniscus": ("Is the medial meniscus torn?", Plane.SAGITTAL),
    "Lateral Meniscus": ("Is the lateral meniscus torn?", Plane.SAGITTAL),
    "Medial OA": ("Is there medial osteoarthritis?", Plane.CORONAL),
    "Lateral OA": ("Is there lateral osteoarthritis?", Plane.CORONAL),
    "PF OA": ("Is there patellofemoral osteoarthritis?", Plane.AXIAL),
    "Effusion": ("Is there an effusion?", Plane.SAGITTAL),
    "Synovitis": ("Is there synovitis?", Plane.AXIAL),
    "Baker's": ("Is there a Baker's cyst?", Plane.AXIAL),
    "Contusion": ("Is there a bone contusion?", Plane.SAGITTAL),
    "Fracture": ("Is there a fracture?", Plane.SAGITTAL),
}
"""What is asked about each of the twelve, and the plane that is shown first."""


def review_page(
    queue: ReviewQueue,
    name: str,
    definitions: Definitions,
    reports: Mapping[str, MarkedReport] | None,
    pictures: Mapping[str, StudyPictures] | None,
) -> bytes:
    """The page for a queue. It shows what the queue holds, so that of a blind queue has no score, even in its source.

    ``name`` is the file's, without its ending. ``reports`` and ``pictures`` are None if none were given.
    """
    rows: list[dict[Any, Any]] = queue.cells.to_dict("records")
    kept = WORKLIST_COLUMNS if is_worklist(list(queue.cells.columns)) else ()
    data = {
        "name": name,
        "idColumn": queue.id_column,
        "blind": CHANCE not in queue.cells,
        "worklistColumns": kept,
        "definitions": _definitions_of(list(queue.cells[FINDING].unique()), definitions),
        "hasReports": reports is not None,
        "hasSlices": pictures is not None,
        "cells": [_cell(row, row[queue.id_column], kept, reports or {}) for row in rows],
    }
    # Browsers let all local files share one store, so the answers are kept under a name that only this page has.
    data["storageKey"] = f"kneekit-review-{short_hash(json.dumps(data))}"
    script, style = (_template_text(file) for file in ("review.js", "review.css"))
    pages = Environment(loader=PackageLoader("kneekit.reviewing"), autoescape=True, undefined=StrictUndefined)
    pages.filters["digest"] = lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    parts = pages.get_template("review.html").generate(
        data=data, pictures=pictures or {}, script=script, style=style, version=__version__
    )
    return b"".join(part.encode(errors="backslashreplace") for part in parts)


def _definitions_of(findings: list[str], definitions: Definitions) -> list[tuple[str, str]]:
    """What makes each finding positive, so that the reviewer draws the line where the labels do."""
    names = {finding: matching_name(finding, definitions.findings) for finding in findings}
    return [(finding, definitions.findings[name].definition) for finding, name in names.items() if name]


def _template_text(name: str) -> str:
    return (files("kneekit.reviewing") / "templates" / name).read_text(encoding="utf-8")


def _cell(
    row: Mapping[str, Any], uid: str, kept: tuple[str, ...], reports: Mapping[str, MarkedReport]
) -> dict[str, object]:
    finding = row[FINDING]
    question, plane = _QUESTIONS.get(
        matching_name(finding, _QUESTIONS) or finding, (f"Is this study positive for {finding}?", Plane.SAGITTAL)
    )
    return {
        "study": uid,
        "finding": finding,
        "question": question,
        "plane": plane,
        "report": reports[uid].passages(finding) if uid in reports else [],
        "scores": _scores(row) if CHANCE in row else [],
        "worklist": [row[column] for column in kept],
        "given": {"answer": row[ANSWER], "reviewer": row[REVIEWER]} if row[ANSWER] else None,
    }


def _scores(row: Mapping[str, Any]) -> list[tuple[str, str, float | None]]:
    """For each source: its name, its score in words, and the length of its bar."""
    state = row[STATE] or ("present" if row[SCORE] > POSITIVE_ABOVE else "absent")
    lines: list[tuple[str, str, float | None]] = [("Current label", f"{row[SCORE]:.2f} {state}", row[SCORE])]
    for column, score in row.items():
        if column.startswith(AGAINST):
            name = column.removeprefix(AGAINST)
            if isinstance(score, str) or pd.isna(score):
                lines.append((name, score if isinstance(score, str) else "no score", None))
            else:
                lines.append((name, f"{score:.2f}", score))
    return [*lines, ("Chance that the label is wrong", f"{row[CHANCE]:.0%}", None)]
