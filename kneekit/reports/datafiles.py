"""Reading the TOML files that hold lexicons, scores and golden reports."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from kneekit.files.atomic import PathLike
from kneekit.reports.errors import ReportError

MAX_FILE_BYTES = 16 * 2**20  # a thousand times the largest built-in lexicon

Model = TypeVar("Model", bound=BaseModel)


def read_toml(path: PathLike, model: type[Model], kind: str) -> Model:
    """Read and validate a file. ``kind`` names it in messages, as in "lexicon"."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ReportError(f"{path}: is over the limit of {MAX_FILE_BYTES // 2**20} MB for a {kind}. Split it.")
        return model.model_validate(tomllib.loads(Path(path).read_bytes().decode("utf-8-sig")))
    except OSError as error:
        raise ReportError(f"{path}: cannot be read ({error.strerror}). Check the path of the {kind}.") from error
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise ReportError(f"{path}: is not TOML in UTF-8 ({error}). Correct the {kind} and save it again.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).strip(".")
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise ReportError(
            f"{path}{', ' + where if where else ''}: {problem}{'' if problem.endswith('?') else '.'} "
            f"See docs/reference/lexicons.md for the form of a {kind}."
        ) from error
