"""How a sidecar records the tables that went into an output: by their order and content, and never by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from kneekit.files.checksums import short_hash
from kneekit.notices import Notice
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Sidecar
from lab.inputs.given import GivenTable

MADE_BY_FUSE = "lab fuse"


@dataclass(frozen=True)
class TableDigest:
    """What tells a table whatever it is called, and whether it comes as a file or as a DataFrame."""

    file: str | None
    columns: tuple[str, ...] = ()
    """A hash for each finding that it scores, so that it is also known when only some of them are read."""

    @classmethod
    def of(cls, given: GivenTable, table: LabelTable) -> Self:
        scored = (column.dropna().sort_index() for _, column in table.scores.items() if column.count())
        texts = (column.to_csv(header=False, float_format="%.6f", lineterminator="\n") for column in scored)
        return cls(given.checksum, tuple(map(short_hash, texts)))

    def was_fused_into(self, sidecar: Sidecar | None) -> bool:
        if sidecar is None or sidecar.made_by != MADE_BY_FUSE:
            return False
        files, columns = (_listed(sidecar.settings.get(key)) for key in ("inputs_sha256", "input_columns"))
        same_scores = any(all(column in _listed(source) for column in self.columns) for source in columns)
        return same_scores or (self.file is not None and self.file in files)


def _listed(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else []


def input_settings(digests: Sequence[TableDigest]) -> dict[str, JsonValue]:
    """The entries of a sidecar's settings that :meth:`TableDigest.was_fused_into` reads."""
    return {
        "inputs_sha256": [digest.file for digest in digests],
        "input_columns": [list(digest.columns) for digest in digests],
    }


def without_names(notices: Iterable[Notice], sources: Sequence[str]) -> list[Notice]:
    """The notices as a sidecar keeps them, with each source known by its place. A file's name can name a person."""
    places = {name: f"source {place}" for place, name in enumerate(sources, 1)}
    return [Notice(notice.code, notice.detail, places.get(notice.where, notice.where)) for notice in notices]


def in_sample_remedy(table: LabelTable) -> str:
    """What to give in place of a table whose studies were all trained on."""
    if table.sidecar is not None and table.sidecar.made_by == "train":
        return (
            "Its model learned from labels that hold another model's predictions for these studies. "
            "Give its predictions for studies that neither model was trained on."
        )
    return "Give the package, whose out-of-fold predictions are then used."
