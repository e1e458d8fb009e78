"""The JSON file beside each table that kneekit writes. A table without one is still valid."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, JsonValue, ValidationError

from kneekit.errors import OutputError, TableError
from kneekit.files.atomic import PathLike, valid_text, write_text
from kneekit.files.checksums import check_seal, sealed_json, sha256_of
from kneekit.notices import Notice, Status
from kneekit.version import __version__

SIDECAR_FORMAT = 1


class Sidecar(BaseModel):
    """What made a table, and what its rows are worth."""

    format: int = Field(default=SIDECAR_FORMAT, le=SIDECAR_FORMAT)
    kneekit: str = __version__
    made_by: str
    """The command, such as ``predict``."""
    table_sha256: str = ""
    scores_sha256: str = ""
    """Of a label table's studies and scores, by which it is still recognised when saved again in another form."""
    values: Literal["probabilities", "ranks"] | None = None
    """None for a table that holds no scores."""
    settings: dict[str, JsonValue] = {}
    """The resolved recipe, and whatever else decided the result."""
    holds_predictions: bool = False
    """Whether an image model's predictions went into it."""
    in_sample: list[str] = []
    """Studies that a model behind the table was trained on."""
    status: dict[str, Status] = {}
    windows_read: dict[str, JsonValue] = {}
    """For a prediction, the receipt: how many windows of each study each member looked at."""
    notices: list[Notice] = []


def sidecar_path(table: PathLike) -> Path:
    """``labels.csv`` has the sidecar ``labels.csv.json``."""
    return Path(f"{Path(table)}.json")


def write_sidecar(table: PathLike, sidecar: Sidecar) -> None:
    """Write the sidecar of a table that has just been written, tied to it by its checksum."""
    notices = [Notice(n.code, valid_text(n.detail), valid_text(n.where)) for n in sidecar.notices]
    tied = sidecar.model_copy(update={"table_sha256": sha256_of(table), "notices": notices})
    write_text(sidecar_path(table), sealed_json(tied.model_dump(mode="json")))


def read_sidecar(table: PathLike, scores_sha256: str | None = None) -> Sidecar | None:
    """A table's sidecar, or None if it has none, or if both the table's bytes and its scores have changed since."""
    path = sidecar_path(table)
    if not path.is_file():
        return None
    try:
        sidecar = Sidecar.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TableError(
            f"{path}: is not a sidecar that kneekit {__version__} can read. Upgrade, or move it away."
        ) from error
    return sidecar if sidecar.scores_sha256 == scores_sha256 or sidecar.table_sha256 == sha256_of(table) else None


def sidecar_problems(table: Path) -> Iterator[str]:
    """What is wrong with a table and its sidecar, if both are there, down to a single bit of either."""
    if table.is_file() and (path := sidecar_path(table)).is_file():
        try:
            check_seal(stored := json.loads(path.read_bytes()))
            if stored["table_sha256"] != sha256_of(table):
                yield f"{table}: does not match the checksum in its sidecar"
        except (ValueError, LookupError, TypeError, RecursionError):
            yield f"{path}: is damaged or has been edited"


def check_unedited(table: PathLike) -> None:
    """For the tables that people go on to edit, whose edits a second run would lose."""
    if Path(table).is_file() and sidecar_path(table).is_file() and read_sidecar(table) is None:
        raise OutputError(
            f"{table}: has been edited, and a new run would lose that. Choose another name, or delete it."
        )
