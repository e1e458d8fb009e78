"""Writing what a run would send into a folder, with an estimate of its tokens. Nothing here opens a connection."""

import base64
import json
import math
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from kneekit.errors import OutputError, some_of
from kneekit.files.atomic import ORDINARY_MODE, write_together
from kneekit.files.ledger import entries_at, files_at, read_ledger, unrecorded, write_ledger
from kneekit.files.staging import staging_folder
from kneekit.notices import Notice
from kneekit.progress import Progress
from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.outcome import QuestionPlan
from kneekit.reports.llm.questions import pictures_in, texts_in
from kneekit.reports.llm.settings import LlmSettings
from kneekit.tables.csv_writer import format_table

LEDGER, INDEX, ESTIMATE = ".kneekit-dry-run", "index.csv", "estimate.json"
BYTES_PER_TOKEN = 4  # of UTF-8, so a letter beyond ASCII counts for more, as it does with tokenisers
PIXELS_PER_TOKEN = 28 * 28  # the patch of several families of models. Others count a fraction of this, or a multiple


@dataclass(frozen=True)
class DryRun:
    """What a run would send."""

    studies: int
    """Those that have an answer coming, from a request or from the journal."""
    requests: int
    from_journal: int
    """Requests that the journal answers, and that would not be sent."""
    pictures: int
    input_tokens: int
    """An estimate for all the requests. Each model has its own way to count."""
    max_output_tokens: int
    """The sum of the requests' limits on their answers."""
    notices: Sequence[Notice] = ()
    """About the studies and reports that would not be sent."""


def check_dry_run_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but the unchanged files of an earlier dry run."""
    others = unrecorded(_content(folder), folder, read_ledger(folder / LEDGER))
    if others:
        names = some_of(path.relative_to(folder) for path in others)
        raise OutputError(f"{folder}: holds files that no dry run wrote as they are ({names}). Choose a new folder.")


def write_dry_run(
    folder: Path,
    plan: QuestionPlan,
    settings: LlmSettings,
    *,
    answered: Container[str],
    id_column: str,
    mode: int,
    progress: Progress,
) -> DryRun:
    """Write each request that has not been ``answered``, and its pictures, with no wider permissions than ``mode``."""
    pending = [digest for digest in plan.questions if digest not in answered]
    written: dict[str, _Written] = {}
    is_new = not folder.exists()
    with staging_folder(folder) as staging:
        if is_new:
            closed = ORDINARY_MODE & ~mode
            folder.chmod(folder.stat().st_mode & ~(closed | (closed & 0o444) >> 2))  # who may not read may not enter
        for number, digest in enumerate(pending, 1):
            try:
                body = plan.questions[digest].body(settings)
            except NoAnswerError as error:
                raise LlmError(f"--dry-run: a study cannot be drawn: {error.in_full()}. Run again.") from error
            written[digest] = _write_request(staging / f"request-{number:05}.json", body, mode)
            progress("Writing requests", number, len(pending))
        result = DryRun(
            studies=len(plan.digests),
            requests=len(pending),
            from_journal=len(plan.questions) - len(pending),
            pictures=sum(request.pictures for request in written.values()),
            input_tokens=sum(request.input_tokens for request in written.values()),
            max_output_tokens=sum(request.max_output_tokens for request in written.values()),
        )
        own = [(study, written[key]) for study, digests in plan.digests.items() for key in digests if key in written]
        rows = [(study, request.name, request.pictures, request.input_tokens) for study, request in own]
        index = format_table([id_column, "request", "pictures", "input_tokens"], rows)
        totals = json.dumps({name: value for name, value in asdict(result).items() if name != "notices"}, indent=1)
        write_together({staging / INDEX: index.encode(), staging / ESTIMATE: totals.encode()}, mode)
        _move_into_place(staging, folder)
    return result


@dataclass(frozen=True)
class _Written:
    name: str
    pictures: int
    input_tokens: int
    max_output_tokens: int


def _write_request(path: Path, body: dict[str, Any], mode: int) -> _Written:
    """The pictures are taken out of the request itself, so they cannot differ from those that are sent."""
    pictures = [base64.b64decode(url.partition(",")[2]) for url in pictures_in(body)]
    files = {path.with_name(f"{path.stem}-sheet-{n:02}.jpg"): picture for n, picture in enumerate(pictures, 1)}
    write_together(files | {path: json.dumps(body, ensure_ascii=False, indent=1).encode()}, mode)
    text = "".join(texts_in(body)) + json.dumps(body.get("response_format", ""), separators=(",", ":"))
    tokens = len(text.encode()) / BYTES_PER_TOKEN + sum(map(_pixels, pictures)) / PIXELS_PER_TOKEN
    limit = body.get("max_completion_tokens", body.get("max_tokens"))
    return _Written(path.name, len(pictures), math.ceil(tokens), limit if isinstance(limit, int) else 0)


def _pixels(picture: bytes) -> int:
    return int(np.asarray(cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_GRAYSCALE)).size)


def _move_into_place(staging: Path, folder: Path) -> None:
    """The ledger knows both runs' files meanwhile, so that a kill leaves a folder that can be written again."""
    check_dry_run_folder(folder)
    entries = entries_at(staging, staging)
    write_ledger(folder / LEDGER, entries | read_ledger(folder / LEDGER))
    for path in _content(folder):
        path.unlink()
    for path in files_at(staging):
        path.replace(folder / path.name)
    write_ledger(folder / LEDGER, entries)


def _content(folder: Path) -> list[Path]:
    """All the files in the folder but the ledger, the lock and those that are being staged."""
    entries = folder.iterdir() if folder.is_dir() else ()
    visible = (entry for entry in entries if not entry.name.startswith((".kneekit", ".DS_Store", "lost+found")))
    return sorted(file for entry in visible for file in files_at(entry))
