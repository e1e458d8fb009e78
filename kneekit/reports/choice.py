"""Which reader makes a label table, and its settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypedDict, get_args

from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.errors import did_you_mean
from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.files.outputs import sidecar_path
from kneekit.findings import STUDY_UID
from kneekit.reports.errors import ReportError
from kneekit.reports.extractors import Extractor
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.reports.llm.definitions import Definitions, load_definitions
from kneekit.reports.llm.errors import LlmError
from kneekit.reports.llm.evidence import evidence_path
from kneekit.reports.llm.settings import LlmSettings
from kneekit.tables.label_columns import check_finding_names
from kneekit.tables.sidecar import Sidecar

Reader: TypeAlias = Literal["lexicon", "llm"]
Preset: TypeAlias = Literal["cheap", "whole"]

IMAGE_READER = "vision"
"""The ``reader`` in the sidecar of a table that was read from the images."""
LOGIT_SCALE = 0.77  # others found the logits of hosted vision models too confident by about this much
MAX_LOGIT_SCALE = 10
# A dry run may name no server. It makes no call, and no host has a name that ends in .invalid.
_UNNAMED_SERVER = {"endpoint": "https://unnamed.invalid", "model": "MODEL"}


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
    reader: Reader | None
    journal: PathLike | None
    """Where a language model's answers are kept."""
    definitions: PathLike | None
    """A TOML file of the findings that a language model is asked about, in place of the twelve."""
    images: PathLike | Iterable[PathLike] | None
    """A cache, or its shards. With one, a vision model reads the images together with the reports."""
    preset: Preset | None
    logit_scale: float | None


@dataclass(frozen=True)
class ImageChoice:
    """What a vision model is shown, and what is made of its answers."""

    caches: tuple[Path, ...]
    preset: Preset = "cheap"
    logit_scale: float = LOGIT_SCALE

    def __post_init__(self) -> None:
        presets = get_args(Preset)
        if self.preset not in presets:
            raise LlmError(f"--preset {self.preset}: is neither cheap nor whole.{did_you_mean(self.preset, presets)}")
        if not 0 < self.logit_scale <= MAX_LOGIT_SCALE:
            raise LlmError(f"--logit-scale: is {self.logit_scale}. Give a number over 0, and up to {MAX_LOGIT_SCALE}.")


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
    definitions: Definitions = field(default_factory=load_definitions)
    definitions_file: PathLike | None = None
    images: ImageChoice | None = None
    """With these, the ``llm`` reads the images too."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's findings, unless an extractor decides them."""
        return self.findings or tuple(self.definitions.findings)

    @property
    def inputs(self) -> list[PathLike | None]:
        """The files and folders that the reader reads, inside which no output may lie."""
        return [self.scores, self.definitions_file, *self.lexicons, *(self.images.caches if self.images else ())]

    @classmethod
    def of(cls, options: Mapping[str, Any], out: PathLike | None, *, dry_run: bool = False) -> Self:
        """From the :class:`ReaderOptions` among ``options``. ``out`` is the table, beside which a journal is kept."""
        extractor, findings = options.get("extractor"), tuple(as_list(options.get("findings", ())))
        images = _image_choice(options)
        llm = _llm_settings(options, has_images=images is not None, dry_run=dry_run)
        if llm is not None and extractor is not None:
            raise ReportError(f"Give only one of --extractor and {'--images' if images else '--reader llm'}.")
        definitions = load_definitions(options.get("definitions"))
        check_finding_names(findings or list(definitions.findings), options.get("id_column", STUDY_UID))
        if extractor is None:
            _check_are_defined(findings, definitions, options.get("definitions"))
        needs_journal = llm is not None and not (dry_run and out is None and options.get("journal") is None)
        return cls(
            lexicons=tuple(as_list(options.get("lexicons", ()))),
            scores=options.get("scores"),
            findings=findings,
            extractor=extractor,
            llm=llm,
            journal=_journal_path(options.get("journal"), out) if needs_journal else None,
            definitions=definitions,
            definitions_file=options.get("definitions"),
            images=images,
        )


def describes_images(sidecar: Sidecar | None) -> bool:
    """Whether a table was read from the images, and so holds for the scanned knee whichever the report describes."""
    return sidecar is not None and sidecar.settings.get("reader") == IMAGE_READER


def _check_are_defined(findings: Iterable[str], definitions: Definitions, file: PathLike | None) -> None:
    for name in findings:
        if name not in definitions.findings:
            known = "the twelve that kneekit reads" if file is None else f"the findings in {file}"
            raise ReportError(
                f"--finding {name}: is none of {known}.{did_you_mean(name, definitions.findings)} A finding of your "
                "own needs an --extractor, or --reader llm with a --definitions file that defines it."
            )


def _given(options: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}


def _flag(given: Iterable[str]) -> str:
    """The first of these keywords, as the command line spells it."""
    return f"--{next(iter(given)).replace('_', '-')}"


def _image_choice(options: Mapping[str, Any]) -> ImageChoice | None:
    caches, given = tuple(map(Path, as_list(options.get("images") or ()))), _given(options, ("preset", "logit_scale"))
    if given and not caches:
        raise LlmError(f"{_flag(given)}: is for reading the images. Name their cache with --images.")
    return ImageChoice(caches, **given) if caches else None


def _llm_settings(options: Mapping[str, Any], *, has_images: bool, dry_run: bool) -> LlmSettings | None:
    reader = options.get("reader") or ("llm" if has_images else "lexicon")
    if reader not in get_args(Reader):
        raise LlmError(f"--reader {reader}: is neither lexicon nor llm.{did_you_mean(reader, get_args(Reader))}")
    given = _given(options, LlmOptions.__annotations__)
    if reader == "lexicon":
        if has_images:
            raise LlmError(
                "--images: needs a language model that sees images, and the lexicon reads only text. Leave --reader "
                "out."
            )
        misplaced = [*given, *_given(options, ("journal", "definitions")), *(["dry_run"] if dry_run else [])]
        if misplaced:
            raise LlmError(
                f"{_flag(misplaced)}: is for the language model, but the reader is the lexicon. Add --reader llm."
            )
        return None
    missing = [f"--{name}" for name in ("endpoint", "model") if name not in given]
    if missing and not dry_run:
        raise LlmError(
            f"{'--images' if has_images else '--reader llm'}: needs {' and '.join(missing)}. "
            "There is no default, so that no report is sent unasked."
        )
    return LlmSettings(**{**_UNNAMED_SERVER, **given})


def _journal_path(journal: PathLike | None, out: PathLike | None) -> Path:
    """``labels.csv`` has the journal ``labels.csv.journal.jsonl``, unless the user names another."""
    if journal is not None:
        return Path(journal)
    if out is None:
        raise LlmError("reader='llm': needs `journal` or `out`, so that no answer is paid for twice.")
    return Path(f"{Path(out)}.journal.jsonl")


def check_journal_is_apart(journal: Path, out: PathLike) -> None:
    tables = (Path(out), evidence_path(out))
    if journal.resolve() in [path.resolve() for table in tables for path in (table, sidecar_path(table))]:
        raise LlmError(
            f"{journal}: is where the table or its sidecar or evidence is written. Give --journal another path."
        )
