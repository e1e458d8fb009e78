"""A loader that trusts every header. It reads the plain phantom right, pixels and all, and never flags anything."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pydicom

from tests.synth.oracle import CANONICAL


def load(study):
    series = defaultdict(list)
    for folder, _, names in os.walk(study, followlinks=True):
        for name in names:
            header = pydicom.dcmread(Path(folder, name))
            series[header.StudyInstanceUID, header.SeriesInstanceUID].append(header)
        if len(Path(folder).parts) > len(study.parts) + 2:  # it would follow a link round and round
            break
    rows = []
    for slices in series.values():
        try:
            rows.append(_stack(slices))
        except (ValueError, AttributeError, RuntimeError, NotImplementedError, StopIteration):
            continue
    return rows


def _contrast(header):
    if "GR" in header.ScanningSequence:
        weighting = "GRE"
    else:
        weighting = "T1" if header.RepetitionTime < 1000 else "T2" if header.EchoTime > 60 else "PD"
    return {"weighting": weighting, "fat_suppressed": "FS" in np.atleast_1d(header.ScanOptions)}


def _stack(slices):
    first = slices[0]
    along_row, down_column = np.reshape(first.ImageOrientationPatient, (2, 3))
    plane = ["Sagittal", "Coronal", "Axial"][np.abs(np.cross(along_row, down_column)).argmax()]
    onward = CANONICAL[plane][0]
    slices.sort(key=lambda header: np.dot(header.ImagePositionPatient, onward))
    return _contrast(first) | {
        "StudyInstanceUID": first.StudyInstanceUID,
        "SeriesInstanceUID": first.SeriesInstanceUID,
        "n_slices": len(slices),
        "plane": plane,
        "pixels": np.stack([header.pixel_array for header in slices]),
        "slot": "" if "MAP" in first.SeriesDescription else plane,
        "flagged": False,
    }
