"""Which of the three readers makes a label table, and its settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict, get_args

from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.errors import did_you_mean
from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.files.outputs import sidecar_path
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.reports.errors import ReportError
from kneekit.reports.extractors import Extractor
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.reports.llm.errors import LlmError
from kneekit.reports.llm.settings import LlmSettings
from kneekit.tables.label_columns import check_finding_names

Reader: TypeAlias = Literal["lexicon", "llm"]


class LlmOptions(TypedDict, total=False):
    """The fields of :class:`~kneekit.reports.llm.LlmSettings`, where None is the default."""

    endpoint: str | None
    model: str | None
    key_env: str | None
    concurrency: int | None
    timeout: float | None
    retries: int | None
    proxy: str | None
    request: Mapping[str, JsonValue] | None


class ReaderOptions(LlmOptions, total=False):
    """The keywords that choose who reads the reports."""

    lexicons: LexiconPaths
    """TOML files of further terms."""
    scores: PathLike | None
    """A score table in place of the built-in one."""
    extractor: Extractor | str | None
    """Your own reader: a function of a report's text, or its ``module:function``."""
    findings: str | Iterable[str]
    """The table's columns. The default is the twelve, or the findings that the extractor returns."""
    reader: Reader
    journal: PathLike | None
    """Where a language model's answers are kept."""


@dataclass(frozen=True)
class ReaderChoice:
    """The lexicon reads, unless there is an ``extractor`` or an ``llm``. It screens the reports for those too."""

    lexicons: tuple[PathLike, ...] = ()
    scores: PathLike | None = None
    findings: tuple[str, ...] = ()
    """Those that the user named."""
    extractor: Extractor | str | None = None
    llm: LlmSettings | None = None
    journal: Path | None = None
    journal_mode: int = ORDINARY_MODE
    """The journal's widest permissions."""

    @classmethod
    def of(cls, options: Mapping[str, Any], out: PathLike | None) -> Self:
        """From the :class:`ReaderOptions` among ``options``. ``out`` is the table, beside which a journal is kept."""
        extractor, findings = options.get("extractor"), tuple(as_list(options.get("findings", ())))
        llm = _llm_settings(options)
        if llm is not None and extractor is not None:
            raise ReportError("Give only one of --extractor and --reader llm.")
        check_finding_names(findings, options.get("id_column", STUDY_UID))
        for name in findings:
            if name not in FINDINGS and extractor is None:
                raise ReportError(
                    f"--finding {name}: is none of the twelve that kneekit reads.{did_you_mean(name, FINDINGS)} "
                    "A finding of your own needs an --extractor."
                )
        journal = None if llm is None else _journal_path(options.get("journal"), out)
        return cls(
            tuple(as_list(options.get("lexicons", ()))), options.get("scores"), findings, extractor, llm, journal
        )


def _llm_settings(options: Mapping[str, Any]) -> LlmSettings | None:
    reader = options.get("reader", "lexicon")
    if reader not in get_args(Reader):
        raise LlmError(f"--reader {reader}: is neither lexicon nor llm.{did_you_mean(reader, get_args(Reader))}")
    given = {name: options[name] for name in LlmOptions.__annotations__ if options.get(name) is not None}
    if reader == "lexicon":
        if given or options.get("journal") is not None:
            name = next(iter(given), "journal").replace("_", "-")
            raise LlmError(f"--{name}: is for the language model, but the reader is the lexicon. Add --reader llm.")
        return None
    missing = [f"--{name}" for name in ("endpoint", "model") if name not in given]
    if missing:
        raise LlmError(
            f"--reader llm: needs {' and '.join(missing)}. There is no default, so that no report is sent unasked."
        )
    return LlmSettings(**given)


def _journal_path(journal: PathLike | None, out: PathLike | None) -> Path:
    """``labels.csv`` has the journal ``labels.csv.journal.jsonl``, unless the user names another."""
    if journal is not None:
        return Path(journal)
    if out is None:
        raise LlmError("reader='llm': needs `journal` or `out`, so that no answer is paid for twice.")
    return Path(f"{Path(out)}.journal.jsonl")


def check_journal_is_apart(journal: Path, out: PathLike) -> None:
    if journal.resolve() in (Path(out).resolve(), sidecar_path(out).resolve()):
        raise LlmError(f"{journal}: is where the table or its sidecar goes. Give --journal another path.")
