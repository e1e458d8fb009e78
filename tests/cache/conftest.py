from dataclasses import replace

import pytest

import kneekit
from kneekit.cache import entry
from kneekit.files.checksums import short_hash
from tests.series import write_series
from tests.support import MICRO


class Site:
    """A folder of three small studies, with a sagittal and a coronal series each, and its cache."""

    UIDS = ("1.1", "1.2", "1.3")

    def __init__(self, folder):
        self.data, self.out = folder / "data", folder / "cache"
        self.files = {
            uid: self.write(uid, patient) for uid, patient in zip(self.UIDS, ["MRN-1", "MRN-2", "MRN-1"], strict=True)
        }

    def write(self, uid, patient):
        header = {"StudyInstanceUID": uid, "PatientID": patient, "PatientName": "Roe^Jane", "shape": (16, 16)}
        return [
            path
            for number, plane in enumerate(["Sagittal", "Coronal"], 1)
            for path in write_series(self.data / f"Roe_Jane_{uid}", plane, number=number, spacing_mm=(9, 9), **header)
        ]

    def run(self, *overrides, out=None, **options):
        return kneekit.build_cache(self.data, out or self.out, overrides=overrides, workers=1, **options)

    def build(self, **options):
        return self.run(*MICRO, recipe="tiny", **options)

    def open(self):
        return kneekit.open_cache(self.out)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def as_format_1(monkeypatch):
    """Rewrite the files of a site's cache as 0.1.0 wrote them."""

    def rewrite(site, patient="MRN-1"):
        entries = site.open().entries
        with monkeypatch.context() as earlier:
            earlier.setattr(entry, "CACHE_FORMAT", 1)
            for own in entries.values():
                study = replace(own.description.study, patient_hash=short_hash(patient))
                changes = {"study": study, "pseudonyms": (), "corrections": None, "images": 0, "source": "0" * 16}
                changes |= {"content_keys": None, "reading_rules": 0}
                pixels = own.path.read_bytes()[own.data_offset :]
                entry._write(
                    own.path, own.description.model_copy(update=changes), own.shapes, own.pixel_digest, [pixels], "{}"
                )

    return rewrite
