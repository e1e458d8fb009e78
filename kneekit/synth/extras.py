"""Files that lie among a study's slices and hold none. Each maker is given the slices' headers, by file name."""

from itertools import accumulate, groupby
from pathlib import PurePosixPath

from kneekit.synth.encoding import SYNTAXES, Header, encode_file, encode_header, file_start, uid

MEDIA_DIRECTORY = "1.2.840.10008.1.3.10"
BASIC_TEXT_SR = "1.2.840.10008.5.1.4.1.1.88.11"

_ITEM_OPENING_BYTES = 8
_SEQUENCE_OPENING_BYTES = 12
_PATIENT = ("PatientName", "PatientID")
_STUDY = ("StudyDate", "StudyTime", "AccessionNumber", "StudyInstanceUID", "StudyID")


def clutter(headers: dict[str, Header]) -> dict[str, bytes]:
    first = PurePosixPath(min(headers))
    return {
        "README.txt": b"Exported for research.\n",
        str(first.with_name("thumbnail.jpg")): b"\xff\xd8\xff\xe0\x00\x10JFIF\x00" + bytes(400) + b"\xff\xd9",
        str(first.with_name(".DS_Store")): b"\x00\x00\x00\x01Bud1" + bytes(200),
        str(first.with_name(f"._{first.name}")): b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X" + bytes(200),
    }


def _some(header: Header, keywords: tuple[str, ...]) -> Header:
    return {keyword: header.get(keyword) for keyword in keywords}


def structured_report(headers: dict[str, Header]) -> dict[str, bytes]:
    first = headers[min(headers)]
    series, sop = uid(first["StudyInstanceUID"], "report"), uid(first["StudyInstanceUID"], "report", 1)
    own: Header = {"SOPClassUID": BASIC_TEXT_SR, "SOPInstanceUID": sop, "SeriesInstanceUID": series, "Modality": "SR"}
    own |= {"SeriesNumber": 999, "ValueType": "CONTAINER", "CompletionFlag": "COMPLETE", "ContentSequence": []}
    return {f"{series}/{sop}.dcm": encode_file(_some(first, _PATIENT + _STUDY) | own, None, "explicit")}


def _records(headers: dict[str, Header]) -> list[tuple[int, Header]]:
    """The directory's records, each with its depth, parents before children."""
    first = next(iter(headers.values()))
    records: list[tuple[int, Header]] = [
        (0, {"DirectoryRecordType": "PATIENT", **_some(first, _PATIENT)}),
        (1, {"DirectoryRecordType": "STUDY", "StudyDescription": "", **_some(first, _STUDY)}),
    ]
    for series, names in groupby(headers, key=lambda name: headers[name]["SeriesInstanceUID"]):
        about: Header = {"Modality": "MR", "SeriesInstanceUID": series, "SeriesNumber": len(records)}
        records.append((2, {"DirectoryRecordType": "SERIES", **about}))
        for number, name in enumerate(names, start=1):
            image: Header = {
                "DirectoryRecordType": "IMAGE",
                "ReferencedFileID": tuple(name.split("/")),
                "ReferencedSOPClassUIDInFile": headers[name]["SOPClassUID"],
                "ReferencedSOPInstanceUIDInFile": headers[name]["SOPInstanceUID"],
                "ReferencedTransferSyntaxUIDInFile": SYNTAXES["explicit"],
                "InstanceNumber": headers[name]["InstanceNumber"] or number,
            }
            records.append((3, image))
    return records


def _links(following: int, child: int) -> Header:
    return {
        "OffsetOfTheNextDirectoryRecord": following,
        "RecordInUseFlag": 0xFFFF,
        "OffsetOfReferencedLowerLevelDirectoryEntity": child,
    }


def _directory(first: int) -> Header:
    return {
        "FileSetID": "PHANTOM",
        "OffsetOfTheFirstDirectoryRecordOfTheRootDirectoryEntity": first,
        "OffsetOfTheLastDirectoryRecordOfTheRootDirectoryEntity": first,
        "FileSetConsistencyFlag": 0,
    }


def dicomdir(headers: dict[str, Header]) -> dict[str, bytes]:
    """A disc's index, whose records point at each other by their offsets in the file (PS3.3 F.3)."""
    records = _records(headers)
    start = file_start(MEDIA_DIRECTORY, uid(min(headers), "directory"), "explicit")
    first = len(start) + len(encode_header(_directory(0))) + _SEQUENCE_OPENING_BYTES
    sizes = [_ITEM_OPENING_BYTES + len(encode_header(record | _links(0, 0))) for _, record in records]
    offsets = list(accumulate(sizes, initial=first))
    depths = [*(depth for depth, _ in records), -1]
    linked = []
    for place, (depth, record) in enumerate(records):
        after = next(later for later in range(place + 1, len(depths)) if depths[later] <= depth)
        following = offsets[after] if depths[after] == depth else 0
        linked.append(record | _links(following, offsets[place + 1] if after > place + 1 else 0))
    return {"DICOMDIR": start + encode_header(_directory(first) | {"DirectoryRecordSequence": linked})}
