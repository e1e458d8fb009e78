"""One report, with the evidence and the rule behind each finding."""

from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path

from kneekit.errors import TableError, did_you_mean, some_ids
from kneekit.files.atomic import PathLike
from kneekit.findings import REPORT, STUDY_UID, State
from kneekit.reports import MAX_REPORT_CHARACTERS, ReportError, ReportReading, load_lexicon, load_scores
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.reports.reader import analyse, interpret
from kneekit.vocabulary import Side
from kneekit.workflows.labels import read_report_table

__all__ = ["Explanation", "explain", "load_report"]

_STRONGEST_LAST = (State.ABSENT, State.MINOR, State.UNCERTAIN, State.PRESENT)
MAX_REPORT_BYTES = 4 * MAX_REPORT_CHARACTERS  # no character takes more


@dataclass(frozen=True)
class Explanation:
    text: str
    reading: ReportReading
    terms: list[tuple[str, list[str]]]
    """Each word or phrase that the lexicon matched, with its tags, and each word that it lacks, with none."""

    def passages(self) -> list[tuple[str, State | None]]:
        """The whole text in order, each piece with the strongest state that it is evidence of, or None."""
        marks: list[State | None] = [None] * len(self.text)
        mentions = [mention for reading in self.reading.values() for mention in reading.mentions]
        for mention in sorted(mentions, key=lambda mention: _STRONGEST_LAST.index(mention.state)):
            start, end = mention.span
            marks[start:end] = [mention.state] * (end - start)
        runs = groupby(zip(self.text, marks, strict=True), key=lambda pair: pair[1])
        return [("".join(char for char, _ in run), state) for state, run in runs]

    def as_json(self) -> dict[str, object]:
        findings = {finding: asdict(reading) for finding, reading in self.reading.items()}
        for reading in findings.values():
            if self.reading.unread:
                reading["score"] = None  # JSON has no NaN
            for mention in reading["mentions"]:
                mention["text"] = self.text[slice(*mention["span"])]
        return {
            "findings": findings,
            "sides": sorted(self.reading.sides),
            "terms": [{"text": text, "tags": tags} for text, tags in self.terms],
            "notices": [asdict(notice) for notice in self.reading.notices],
        }


def explain(
    text: str, side: Side = Side.UNKNOWN, *, lexicons: LexiconPaths = (), scores: PathLike | None = None
) -> Explanation:
    """Read one report as ``labels`` would, and keep what led to each answer."""
    analysis = analyse(text, load_lexicon(lexicons))
    reading = interpret(analysis, side, load_scores(scores))
    tags: dict[tuple[int, int], list[str]] = {span: [] for span in analysis.tagged.unknown}
    for term in analysis.tagged.terms:
        if any(map(str.isalnum, analysis.folded.text[term.start : term.end])):
            tags.setdefault((term.start, term.end), []).append(term.tag.value)
    terms = [(text[slice(*analysis.folded.original_span(*span))], tags[span]) for span in sorted(tags)]
    return Explanation(text, reading, terms)


def load_report(
    path: PathLike,
    study: str | None = None,
    *,
    encoding: str | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
) -> str:
    """The report of ``study`` in a table or, with no study, the whole of a text file."""
    if study is None and Path(path).suffix.lower() not in (".csv", ".tsv", ".xlsx", ".parquet"):
        try:
            with Path(path).open("rb") as file:
                return decode_report(file.read(MAX_REPORT_BYTES + 1), str(path), encoding)
        except OSError as error:
            raise ReportError(
                f"{path}: cannot be read ({error.strerror}). Check the path, or give the report itself as --text."
            ) from error
    reports = read_report_table(path, encoding, id_column, report_column)
    if study is None and len(reports) > 1:
        raise TableError(f"{path}: holds {len(reports):,} reports. Choose one with --study: {some_ids(reports)}.")
    study = next(iter(reports)) if study is None else study
    if study not in reports:
        raise TableError(f"{path}: has no {id_column} '{study}'.{did_you_mean(study, reports)} Check --study.")
    return reports[study]


def decode_report(content: bytes, source: str, encoding: str | None = None) -> str:
    """Text from bytes in UTF-8, in UTF-16 with its mark, or in the encoding given. A code page is never guessed."""
    if len(content) > MAX_REPORT_BYTES:
        raise ReportError(f"{source}: is over the limit of {MAX_REPORT_CHARACTERS:,} characters. Give one report.")
    try:
        return content.decode(encoding or ("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except (UnicodeError, LookupError) as error:
        raise ReportError(
            f"{source}: cannot be read as {encoding or 'UTF-8'}. Name its code page, as in --encoding cp1253."
        ) from error
