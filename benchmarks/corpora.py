"""Large corpora for the price of small ones."""

import hashlib
import io
from itertools import cycle

import imagecodecs
import pydicom
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless, JPEGLosslessSV1

from kneekit.dicom.tags import KEYWORDS

_ENCODERS = {
    JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
    JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}


def repeated(root, out, studies):
    """A competition root whose training studies are links to the study folders under ``root``, over and over."""
    (out / "train_series").mkdir(parents=True)
    for number, folder in zip(range(studies), cycle(sorted((root / "train_series").iterdir())), strict=False):
        (out / "train_series" / f"1.9.{number}").symlink_to(folder)
    return out


def copied(folders, out, studies, layout):
    """Copies of the studies in ``folders``, each under UIDs of its own, so that nothing read of one serves another.

    ``layout`` is ``root`` for a competition root, or ``tree`` for a hospital's folders of patients and series.
    """
    originals = [[_with_uids(path) for path in sorted(folder.rglob("*.dcm"))] for folder in folders]
    for number, files in zip(range(studies), cycle(originals), strict=False):
        for name, header, pixels, uids in files:
            study, series = (_another_uid(uid, number) for uid in uids)
            place = f"train_series/{study}/{series}" if layout == "root" else f"patient {number}/MR/{series[-8:]}"
            (out / place).mkdir(parents=True, exist_ok=True)
            renamed = header.replace(uids[0].encode(), study.encode()).replace(uids[1].encode(), series.encode())
            with (out / place / name).open("wb") as file:
                file.writelines([renamed, pixels])
    return out


def _with_uids(path):
    content = path.read_bytes()
    file = io.BytesIO(content)
    dataset = pydicom.dcmread(file, stop_before_pixels=True)
    uids = dataset.StudyInstanceUID, dataset.SeriesInstanceUID
    return path.name, content[: file.tell()], content[file.tell() :], uids


def _another_uid(uid, number):
    digits = str(int.from_bytes(hashlib.sha256(f"{uid} {number}".encode()).digest()))
    return uid[:-12] + digits[:12]


def rewritten(folder, out, change):
    """A copy of a study in which ``change(dataset)`` has been applied to each file."""
    out.mkdir(parents=True)
    for path in folder.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        change(dataset)
        pydicom.dcmwrite(out / path.name, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    return out


def anonymise(dataset):
    """Keep only the few dozen elements that a reader can use, as an anonymiser with a list of safe tags does."""
    for tag in set(dataset.keys()) - {*KEYWORDS, 0x7FE00010}:
        del dataset[tag]


def encoded_as(syntax):
    """The change that stores a file's pixels in explicit little endian, JPEG Lossless or JPEG 2000."""

    def change(dataset):
        pixels = dataset.pixel_array
        pixels = pixels.astype(pixels.dtype.newbyteorder("<"))
        list(dataset.iterall())  # parses each value, which can then be written in the other byte order
        dataset.file_meta.TransferSyntaxUID = syntax
        if syntax in _ENCODERS:
            dataset.PixelData = encapsulate([bytes(_ENCODERS[syntax](pixels))])
            dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        else:
            dataset.PixelData = pixels.tobytes()

    return change
