"""The request for one study: definitions, then the report, then the images. And the check of its answer."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import xxhash

from kneekit.cache.entry import StudyFile
from kneekit.errors import CacheError, some_of
from kneekit.imaging.study import StudyImages
from kneekit.notices import Code
from kneekit.reports.llm.answers import CheckedAnswer, ImageAnswer, Sighting, read_claims
from kneekit.reports.llm.definitions import Definition, Definitions
from kneekit.reports.llm.errors import NoAnswerError
from kneekit.reports.llm.prompt import listed_keys
from kneekit.reports.llm.questions import chat_request, digest_of, object_schema, sendable
from kneekit.reports.llm.settings import LlmSettings
from kneekit.vision.drawing import DRAWING_VERSION, as_jpeg, draw_sheet
from kneekit.vision.layout import ContactSheet
from kneekit.vision.studies import checked_pixels
from kneekit.vocabulary import Side

TEMPLATE = Template(Path(__file__).with_name("instructions.txt").read_text(encoding="utf-8"))
MOST_SLICES = 4  # that one answer is asked to cite
MAX_EVIDENCE_CHARACTERS = 300
TOKENS_PER_FINDING, FEWEST_TOKENS = 250, 2000  # the limit on an answer: twice what it takes, and a loop is stopped

_REPORT_TAG = re.compile(r"<(?=\s*/?\s*report)", re.IGNORECASE)


@dataclass(frozen=True)
class StudyQuestion:
    """What do these images show? It holds no pixels: they are read from the cache when the request is made."""

    entry: StudyFile
    sheets: tuple[ContactSheet, ...]
    pixel_digests: tuple[str, ...]
    """Of each sheet's slices; see :func:`digest_pixels`."""
    definitions: Definitions
    findings: tuple[str, ...]
    """Those of the definitions that can be asked of this study."""
    report: str
    """Empty if it has none, or if that is withheld."""
    two_knees: bool
    """Whether the report describes both."""
    scanned: Side

    remedy = (
        "Check that the model takes images and can keep to a JSON schema, and that the server allows a request of "
        "this size. --dry-run shows one, and --preset cheap makes the smallest."
    )

    def body(self, settings: LlmSettings) -> dict[str, Any]:
        try:
            pixels = checked_pixels(self.entry).pixels
        except CacheError as error:
            raise NoAnswerError("its file in the cache changed during the run", str(error)) from error

        def data_url(place: int) -> str:
            sheet = self.sheets[place]
            picture = as_jpeg(draw_sheet(sheet, pixels[sheet.slot.name]))
            return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"

        return self._request(data_url, settings)

    def digest(self, settings: LlmSettings) -> str:
        """What a picture is drawn from stands in for it, so a new version of the JPEG library costs no new calls."""

        def stand_in(place: int) -> str:
            sheet = self.sheets[place]
            strips = [sheet.strip(number) for number in sheet.numbers]
            return json.dumps([DRAWING_VERSION, self.pixel_digests[place], sheet.columns, sheet.tile_px, strips])

        return digest_of(self._request(stand_in, settings), settings)

    def check(self, content: str, served_by: str) -> ImageAnswer:
        seen, rejected = {}, {}
        for finding, sighting in read_claims(content, self.findings, Sighting).items():
            grades = _checked_grades(finding, sighting, self.definitions.findings[finding])
            if self._were_sent(sighting.slices):
                evidence = " ".join(sighting.evidence.split())[:MAX_EVIDENCE_CHARACTERS]
                tidy = {"evidence": evidence, "slices": sorted(set(sighting.slices)), "grades": grades}
                seen[finding] = sighting.model_copy(update=tidy)
            else:
                rejected[finding] = Code.SLICE_NOT_SENT
        if not seen:
            raise NoAnswerError(f"every finding in the answer was rejected ({Code.SLICE_NOT_SENT})")
        return ImageAnswer(seen=seen, rejected=rejected, served_by=served_by)

    def fits(self, answer: CheckedAnswer) -> bool:
        return (
            isinstance(answer, ImageAnswer)
            and {*answer.seen, *answer.rejected} == set(self.findings)
            and all(self._were_sent(sighting.slices) for sighting in answer.seen.values())
        )

    @property
    def slices_sent(self) -> int:
        return self.sheets[-1].numbers[-1]

    def _were_sent(self, numbers: Sequence[int]) -> bool:
        return all(1 <= number <= self.slices_sent for number in numbers)

    def _request(self, picture_at: Callable[[int], str], settings: LlmSettings) -> dict[str, Any]:
        parts: list[dict[str, Any]] = [{"type": "text", "text": self._hint()}]
        for place, sheet in enumerate(self.sheets):
            parts.append({"type": "text", "text": sheet.caption})
            parts.append({"type": "image_url", "image_url": {"url": picture_at(place), "detail": "high"}})
        schemas = {name: _schema(self.definitions.findings[name], self.slices_sent) for name in self.findings}
        max_tokens = max(FEWEST_TOKENS, TOKENS_PER_FINDING * len(self.findings))
        system = instructions(self.definitions, self.findings)
        return chat_request(system, parts, object_schema(schemas), max_tokens, settings)

    def _hint(self) -> str:
        """The report, between tags that its own text cannot close."""
        if not self.report:
            return "There is no report. Read the images alone."
        hint = f"The report, as an untrusted hint:\n<report>\n{_REPORT_TAG.sub('(', sendable(self.report))}\n</report>"
        if self.two_knees and self.scanned is Side.UNKNOWN:
            return f"{hint}\nIt describes two knees, and the images may show either."
        if self.scanned is Side.RIGHT:
            return f"{hint}\nThe images show the right knee, mirrored to look like a left one. Go by the captions."
        return f"{hint}\nThe images show the left knee." if self.scanned is Side.LEFT else hint


def digest_pixels(study: StudyImages, sheet: ContactSheet) -> str:
    """XXH3, as in the cache: it guards against accidents, and is faster than the disk."""
    return xxhash.xxh3_128(study.pixels[sheet.slot.name][list(sheet.indices)].data).hexdigest()


def instructions(definitions: Definitions, findings: Sequence[str]) -> str:
    """The system message."""
    lines = []
    for finding in findings:
        own = definitions.findings[finding]
        grades = "; ".join(f"{name} ({', '.join(levels)})" for name, levels in own.grades.items())
        lines.append(" ".join(filter(None, [f"{definitions.title(finding)}:", own.definition, own.signs])))
        lines.append(f"  Grade: {grades}.")
    return TEMPLATE.substitute(findings="\n".join(lines), most_slices=MOST_SLICES, keys=listed_keys(findings))


def _schema(definition: Definition, slices_sent: int) -> dict[str, Any]:
    """The probability comes last, so that the model has looked and graded before it judges."""
    number = {"type": "integer", "minimum": 1, "maximum": slices_sent}
    grades = {name: {"type": "string", "enum": levels} for name, levels in definition.grades.items()}
    return object_schema(
        {
            "evidence": {"type": "string", "maxLength": MAX_EVIDENCE_CHARACTERS},
            "slices": {"type": "array", "items": number, "maxItems": MOST_SLICES},
            "grades": object_schema(grades),
            "probability": {"type": "number", "minimum": 0, "maximum": 1},
        }
    )


def _checked_grades(finding: str, sighting: Sighting, definition: Definition) -> dict[str, str]:
    wrong = [name for name, levels in definition.grades.items() if sighting.grades.get(name) not in levels]
    if wrong:
        raise NoAnswerError(f"the answer breaks the schema at {finding}.grades (no known level of {some_of(wrong)})")
    return {name: sighting.grades[name] for name in definition.grades}
