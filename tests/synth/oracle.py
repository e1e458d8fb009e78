"""Read a stack back with pydicom and the standard alone, given only its files and frames."""

from dataclasses import dataclass

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels import apply_modality_lut, pixel_array
from pydicom.values import convert_SQ

# The directions, in a left knee, of rising slice, row and column numbers in the canonical view. Worked out on paper.
CANONICAL = {
    "Sagittal": [(-1, 0, 0), (0, 0, -1), (0, 1, 0)],  # lateral to medial; superior on top; anterior on the left
    "Coronal": [(0, 1, 0), (0, 0, -1), (1, 0, 0)],  # anterior to posterior; superior on top; medial on the left
    "Axial": [(0, 0, 1), (0, 1, 0), (1, 0, 0)],  # inferior to superior; anterior on top; medial on the left
}
DECODERS = {
    pydicom.uid.JPEGLosslessSV1: imagecodecs.ljpeg_decode,
    pydicom.uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    "1.2.840.10008.1.2.4.110": imagecodecs.jpegxl_decode,
}


@dataclass
class Slice:
    dataset: pydicom.Dataset
    frame: int

    def get(self, keyword, group=None):
        if "SharedFunctionalGroupsSequence" not in self.dataset or group is None:
            return self.dataset.get(keyword)
        own = self.dataset.PerFrameFunctionalGroupsSequence[self.frame]
        holder = own if group in own else self.dataset.SharedFunctionalGroupsSequence[0]
        return holder[group][0].get(keyword)

    @property
    def position(self):
        position = np.array(self.get("ImagePositionPatient", "PlanePositionSequence"), float)
        if self.frame and "SharedFunctionalGroupsSequence" not in self.dataset:
            position += self.frame * self.dataset.SpacingBetweenSlices * np.cross(*self.cosines)
        return position

    @property
    def cosines(self):
        return np.array(self.get("ImageOrientationPatient", "PlaneOrientationSequence"), float).reshape(2, 3)

    @property
    def stored(self):
        dataset = self.dataset
        if decode := DECODERS.get(dataset.file_meta.TransferSyntaxUID):  # pydicom has no plugin for these by itself
            stream = get_frame(dataset.PixelData, self.frame, number_of_frames=dataset.get("NumberOfFrames", 1))
            return decode(stream).view(np.int16 if dataset.PixelRepresentation else np.uint16)
        if dataset.HighBit >= dataset.BitsStored:  # pydicom would take the low bits
            return pixel_array(dataset, correct_unused_bits=False) >> (dataset.HighBit + 1 - dataset.BitsStored)
        return pixel_array(dataset, index=self.frame)

    @property
    def values(self):
        dataset, stored = self.dataset, self.stored
        if "ModalityLUTSequence" in dataset:
            return apply_modality_lut(stored, dataset)
        if "RealWorldValueMappingSequence" in dataset:
            return stored * dataset.RealWorldValueMappingSequence[0].RealWorldValueSlope
        if "PixelPaddingValue" in dataset:
            return np.where(stored == dataset.PixelPaddingValue, 0, stored)
        slope = self.get("RescaleSlope", "PixelValueTransformationSequence") or 1
        values = stored * float(slope) + float(self.get("RescaleIntercept", "PixelValueTransformationSequence") or 0)
        inverted = (
            dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
        )
        return -values if inverted else values


def read(file):
    dataset = pydicom.dcmread(file)
    groups = dataset.get(0x52009230)
    if groups is not None and groups.VR == "UN":  # pydicom leaves a long one unparsed
        dataset.add_new(groups.tag, "SQ", convert_SQ(groups.value, True, True))
    return dataset


def slices_of(stack):
    datasets = {file: read(file) for file in set(stack.files)}
    return [Slice(datasets[file], frame) for file, frame in zip(stack.files, stack.frames, strict=True)]


def measure(stack):
    """The stack's row of a series table, as its geometry and pixels give it."""
    slices = slices_of(stack)
    along_row, down_column = slices[0].cosines
    normal = np.cross(along_row, down_column)
    plane = ["Sagittal", "Coronal", "Axial"][np.abs(normal).argmax()]
    onward, down, across = np.array(CANONICAL[plane]) * ((1, 1, 1) if stack.side == "L" else (-1, 1, 1))
    steps = np.diff([one.position @ normal for one in slices]) * np.sign(normal @ onward)
    assert (steps > 0).all(), "the files are not in anatomical order"
    pixels, spacing = np.stack([one.values for one in slices]), slices[0].get("PixelSpacing", "PixelMeasuresSequence")
    for image, one in zip(pixels, slices, strict=True):  # slices may lie whole pixels apart in their own plane
        moved = np.array([down_column, along_row]) @ (one.position - slices[len(slices) // 2].position) / list(spacing)
        image[:] = np.roll(image, moved.round().astype(int), (0, 1))
    if abs(along_row @ down) > abs(down_column @ down):
        pixels, spacing, along_row, down_column = pixels.swapaxes(1, 2), spacing[::-1], down_column, along_row
    assert np.allclose(list(spacing), stack.pixel_mm)
    return {
        "SeriesInstanceUID": slices[0].dataset.SeriesInstanceUID,
        "PatientID": slices[0].dataset.PatientID,
        "n_slices": len(slices),
        "step_mm": np.median(steps),
        "plane": plane,
        "pixels": pixels[:, :: int(np.sign(down_column @ down)), :: int(np.sign(along_row @ across))],
    }


def centre_x(stack):
    middle = slices_of(stack)[stack.n_slices // 2]
    between_rows, between_columns = middle.get("PixelSpacing", "PixelMeasuresSequence")
    half = np.array([(middle.dataset.Columns - 1) * between_columns, (middle.dataset.Rows - 1) * between_rows]) / 2
    return (middle.position + half @ middle.cosines)[0]
