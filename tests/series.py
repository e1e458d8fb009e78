"""DICOM series written with pydicom, straight from the standard's equations. They share no code with kneekit."""

import functools
import hashlib
import io
import pickle

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread
from pydicom.datadict import dictionary_VR
from pydicom.encaps import encapsulate
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

from kneekit.dicom.reader import DicomReader
from kneekit.imaging.study import prepare_study
from kneekit.recipe import load_recipe
from kneekit.stacks.study import read_study

STUDY = "1.2.3"
ORIENTATIONS = {"Sagittal": (0, 1, 0, 0, 0, -1), "Coronal": (1, 0, 0, 0, 0, -1), "Axial": (1, 0, 0, 0, 1, 0)}
FLUID_FS = {"RepetitionTime": 3000, "EchoTime": 35, "ScanningSequence": "SE", "ScanOptions": "FS"}


def ball(at_mm, radius_mm=9.0):
    """A bright ball at an offset from the stack's centre, in LPS, on a faint ramp."""
    return lambda points: 100 + points[..., 2] / 10 + 900 * (np.linalg.norm(points - at_mm, axis=-1) < radius_mm)


def write_series(
    folder,
    plane="Sagittal",
    *,
    number=1,
    offsets_mm=None,
    centre_mm=(90, 0, 0),
    shape=(40, 40),
    spacing_mm=(4, 4),
    orientation=None,
    scene=None,
    each=lambda index: {},
    **tags,
):
    """Write a series under names in no order, and return its paths in the order of ``offsets_mm``.

    ``tags``, and ``each(index)`` for one slice, set elements by keyword; None leaves one out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    cosines = np.array(orientation or ORIENTATIONS[plane], float)
    along_row, along_column = cosines[:3], cosines[3:]
    normal = np.cross(along_row, along_column)
    normal *= np.sign(normal[np.abs(normal).argmax()])
    rows, columns = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    in_plane = (rows * spacing_mm[0])[..., None] * along_column + (columns * spacing_mm[1])[..., None] * along_row
    paths = []
    for index, offset in enumerate(np.arange(-5.5, 6) * 8 if offsets_mm is None else offsets_mm):
        points = in_plane + offset * normal
        elements = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": f"{STUDY}.{number}.{len(list(folder.iterdir())) + 1}",
            "StudyInstanceUID": STUDY,
            "SeriesInstanceUID": f"{STUDY}.{number}",
            "Modality": "MR",
            "InstanceNumber": index + 1,
            "ImagePositionPatient": [round(float(value), 4) for value in points[0, 0] + centre_mm],
            "ImageOrientationPatient": [round(float(value), 7) for value in cosines],
            "PixelSpacing": list(spacing_mm),
            "Rows": shape[0],
            "Columns": shape[1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 0,
            "PixelData": np.round((scene or ball((10, 20, 30)))(points)).astype(np.int64).astype("<u2").tobytes(),
        } | FLUID_FS
        paths.append(folder / f"{hashlib.sha256(elements['SOPInstanceUID'].encode()).hexdigest()[:12]}.dcm")
        changes = tags | each(index)
        if any(dictionary_VR(keyword) == "SQ" for keyword in changes):  # a sequence may not pickle
            paths[-1].write_bytes(_encoded(elements | changes))
        else:
            paths[-1].write_bytes(_encoded_once(pickle.dumps(elements | changes)))
    return paths


@functools.lru_cache(4096)
def _encoded_once(pickled_elements):
    """pydicom takes milliseconds over each file, and many tests write the same ones."""
    return _encoded(pickle.loads(pickled_elements))


def _encoded(elements):
    dataset, file = Dataset(), io.BytesIO()
    for keyword, value in elements.items():
        if value is not None:
            setattr(dataset, keyword, value)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def rewrite(paths, change):
    """Apply ``change(dataset)`` to each file."""
    for path in paths:
        dataset = dcmread(path)
        change(dataset)
        dataset.save_as(path)


def compress(paths, encode, syntax):
    """Store each file's pixels as ``encode(array)``, under any transfer syntax, right or wrong."""
    for path in paths:
        dataset = dcmread(path)
        dataset.PixelData = encapsulate([bytes(encode(dataset.pixel_array))])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        # pydicom writes only the syntaxes that it knows, and only over the right kind of pixel data.
        stand_in = "1.2.840.10008.1.2.4.201"
        dataset.file_meta.TransferSyntaxUID = stand_in
        dataset.save_as(path)
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), syntax.encode().ljust(len(stand_in), b"\0")))


def study_in(folder, hints=None):
    return read_study(DicomReader(STUDY, folder, None, hints or {}))


def image_settings(**changes):
    """Baseline's settings at 65 px, which makes a pixel exactly 2 mm."""
    return load_recipe(overrides={f"image.{key}": value for key, value in ({"size": 65} | changes).items()}).image


def volume_in(folder, **changes):
    """The pixels of a study that fills one slot."""
    (volume,) = images_in(folder, **changes).pixels.values()
    return volume


def images_in(folder, **changes):
    return prepare_study(study_in(folder), image_settings(**changes))
