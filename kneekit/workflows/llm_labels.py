"""What ``--reader llm`` adds to ``labels``: choosing the reader, the journal's place, and the sidecar's record."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from pydantic import JsonValue

from kneekit.errors import did_you_mean
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import short_hash
from kneekit.files.outputs import check_output, sidecar_path
from kneekit.reports.llm import LlmError, LlmReadings, LlmSettings
from kneekit.reports.llm.prompt import INSTRUCTIONS
from kneekit.reports.llm.redaction import stored_endpoint, without_folders

Reader: TypeAlias = Literal["lexicon", "llm"]


def llm_settings(reader: Reader, journal: PathLike | None, **options: Any) -> LlmSettings | None:
    """The model's settings, or None for the lexicon. An option that is None was not given."""
    if reader not in get_args(Reader):
        raise LlmError(f"--reader {reader}: is neither lexicon nor llm.{did_you_mean(reader, get_args(Reader))}")
    given = {name: value for name, value in options.items() if value is not None}
    if reader == "lexicon":
        if given or journal is not None:
            name = next(iter(given), "journal").replace("_", "-")
            raise LlmError(f"--{name}: is for the language model, but the reader is the lexicon. Add --reader llm.")
        return None
    if missing := [f"--{name}" for name in ("endpoint", "model") if name not in given]:
        raise LlmError(
            f"--reader llm: needs {' and '.join(missing)}. There is no default, so that no report is sent unasked."
        )
    return LlmSettings(**given)


def journal_path(journal: PathLike | None, out: PathLike, inputs: Iterable[PathLike | None]) -> Path:
    """``labels.csv`` has the journal ``labels.csv.journal.jsonl``, unless the user names another."""
    path = Path(f"{Path(out)}.journal.jsonl" if journal is None else journal)
    if path.resolve() in (Path(out).resolve(), sidecar_path(out).resolve()):
        raise LlmError(f"{journal}: is where the table or its sidecar goes. Give --journal another path.")
    check_output(path, inputs, appended=True)
    return path


def llm_record(settings: LlmSettings, result: LlmReadings) -> dict[str, JsonValue]:
    """What decided the answers, for the sidecar. The values of the request's fields may be secrets, and stay out."""
    return {
        "endpoint": stored_endpoint(settings.endpoint),
        "model": without_folders(settings.model),
        "served_by": list(result.served_by),
        "instructions": short_hash(INSTRUCTIONS),
        "request_fields": list(settings.request),
        "asked": result.asked,
        "from_journal": result.from_journal,
    }
