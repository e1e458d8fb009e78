"""A member's export on disk: its ONNX files and the record that vouches for them. This needs no ONNX library.

The record is a file of its own, so exporting changes no manifest and needs no lock. It names no file: the names follow
from the member's.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict

from kneekit.errors import PackageError
from kneekit.files.atomic import write_together
from kneekit.files.checksums import check_seal, sealed_json, sha256_of
from kneekit.files.outputs import set_aside
from kneekit.notices import Code, Notice
from kneekit.packages.manifest import Member
from kneekit.version import __version__

EXPORT_FORMAT = 1
MAX_RECORD_BYTES = 2**20
MAX_GRAPH_BYTES = 2**31  # protobuf's own limit

GraphName: TypeAlias = Literal["encoder", "head", "encoder-int8"]
SamplerName: TypeAlias = Literal["all_windows", "one_window_a_slot"]


class StaleExportError(PackageError):
    """The export is sound, but was made from other weights than the member has now."""


class Int8Trial(BaseModel):
    """How the INT8 encoder compared with the fp32 one. It holds nothing of any single study."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    studies: int
    speed_ratio: float
    """fp32's CPU time over INT8's."""
    largest_shift: float
    """Of a probability near 0.5, by the largest error of any logit."""
    noise_share: float
    """The spread of the logits' errors over the spread of the logits themselves: the root mean square of findings'."""
    fingerprint_distance: float
    """How far its answer to the fingerprint's studies lay from the member's."""


class ExportRecord(BaseModel):
    format: int = EXPORT_FORMAT
    kneekit: str = __version__
    weights_sha256: str
    """Of the weights that it was made from."""
    sampler: SamplerName
    graphs: dict[GraphName, str]
    """The SHA-256 of each ONNX file."""
    int8_trial: Int8Trial | None = None
    """Also if INT8 failed it, and was not kept."""


@dataclass(frozen=True)
class MemberExport:
    """An export in memory. ONNX Runtime is given these bytes and no path, so what was checked is what runs."""

    sampler: SamplerName
    graphs: Mapping[GraphName, bytes]
    int8_trial: Int8Trial | None = None

    @property
    def has_int8(self) -> bool:
        return "encoder-int8" in self.graphs


def record_path(folder: Path, member: Member) -> Path:
    return folder / f"{member.name}.export.json"


def graph_path(folder: Path, member: Member, graph: GraphName) -> Path:
    return folder / f"{member.name}.{graph}.onnx"


def _all_paths(folder: Path, member: Member) -> list[Path]:
    """Of every file that the member's export can have."""
    return [record_path(folder, member), *(graph_path(folder, member, graph) for graph in get_args(GraphName))]


def has_export(folder: Path, member: Member) -> bool:
    """Whether any file of an export is there, sound or not."""
    return any(map(os.path.lexists, _all_paths(folder, member)))


def read_export(folder: Path, member: Member) -> MemberExport:
    """Raises :class:`StaleExportError` if it is of other weights, and ``PackageError`` if anything else is wrong."""
    record = _read_record(folder, member)
    if record.weights_sha256 != member.sha256:
        problem = f"was made from other weights than {member.name} has now"
        raise StaleExportError(unusable(folder, record_path(folder, member), problem))
    graphs = {}
    for graph, checksum in record.graphs.items():
        path = graph_path(folder, member, graph)
        graphs[graph] = _read_inside(folder, path, MAX_GRAPH_BYTES)
        if hashlib.sha256(graphs[graph]).hexdigest() != checksum:
            raise PackageError(unusable(folder, path, "does not match its checksum"))
    return MemberExport(record.sampler, graphs, record.int8_trial)


def int8_checksum(folder: Path, member: Member) -> str:
    """Of the INT8 encoder of these weights, or the empty string if they have none. No graph is read."""
    if not has_export(folder, member):
        return ""
    record = _read_record(folder, member)
    return record.graphs.get("encoder-int8", "") if record.weights_sha256 == member.sha256 else ""


def _read_record(folder: Path, member: Member) -> ExportRecord:
    path = record_path(folder, member)
    try:
        stored = json.loads(_read_inside(folder, path, MAX_RECORD_BYTES))
        check_seal(stored)
        if stored["format"] > EXPORT_FORMAT:
            raise PackageError(unusable(folder, path, f"was made by a later release than kneekit {__version__}"))
        record = ExportRecord.model_validate(stored)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise PackageError(unusable(folder, path, "is damaged or has been edited")) from error
    if not record.graphs.keys() >= {"encoder", "head"} or ("encoder-int8" in record.graphs and not record.int8_trial):
        raise PackageError(unusable(folder, path, "is incomplete"))
    return record


def _read_inside(folder: Path, path: Path, most_bytes: int) -> bytes:
    if not path.is_file():
        raise PackageError(unusable(folder, path, "is missing"))
    if not path.resolve().is_relative_to(folder.resolve()):
        raise PackageError(unusable(folder, path, "is a link that leads out of the package"))
    if path.stat().st_size > most_bytes:
        raise PackageError(unusable(folder, path, f"is over the limit of {most_bytes // 2**20} MB"))
    return path.read_bytes()


def unusable(folder: Path, path: Path, problem: str) -> str:
    """The message for a file of an export. The member's own weights can always stand in."""
    return f"{path}: {problem}. Run `kneekit export {folder}` again, or predict with --runtime torch."


def write_export(folder: Path, member: Member, export: MemberExport, mode: int) -> list[Notice]:
    """Write all the files or none, in place of any earlier export. Files that are not as it left them are set aside."""
    checksums = {graph: hashlib.sha256(content).hexdigest() for graph, content in export.graphs.items()}
    record = ExportRecord(
        weights_sha256=member.sha256, sampler=export.sampler, graphs=checksums, int8_trial=export.int8_trial
    )
    contents = {graph_path(folder, member, graph): content for graph, content in export.graphs.items()}
    contents[record_path(folder, member)] = sealed_json(record.model_dump(mode="json")).encode()
    earlier = _own_files(folder, member)
    detail = "is not as kneekit wrote it, so it has been moved aside"
    strangers = [path for path in _all_paths(folder, member) if os.path.lexists(path) and path not in earlier]
    notices = [Notice(Code.SET_ASIDE, detail, path.name, private=f"to {set_aside(path)}") for path in strangers]
    write_together(contents, mode)
    for path in earlier - contents.keys():
        path.unlink()
    return notices


def remove_export(folder: Path, member: Member) -> None:
    """For a member that leaves its package, or gets other weights. Only files that kneekit wrote are removed."""
    for path in _own_files(folder, member):
        path.unlink()


def _own_files(folder: Path, member: Member) -> set[Path]:
    """The files of the member's export that are unchanged since they were written."""
    with suppress(PackageError):
        checksums = {graph_path(folder, member, name): own for name, own in _read_record(folder, member).graphs.items()}
        plain = (path for path in checksums if path.is_file() and not path.is_symlink())
        return {record_path(folder, member), *(path for path in plain if sha256_of(path) == checksums[path])}
    return set()
