"""A cache gives away no name and no ID, even to somebody who can guess them, and still links a patient's studies."""

import hashlib
import shutil
import stat

import numpy as np
import pytest

import kneekit
from kneekit.cache import build
from kneekit.cache.pseudonyms import SECRET_VARIABLE
from kneekit.files.checksums import short_hash
from tests.series import write_series
from tests.support import REPOSITORY, contents

STORED = REPOSITORY / "fixtures" / "stored" / "v1" / "cache"


def same_patient(cache, one, other):
    return not set(cache.patient_keys(one)).isdisjoint(cache.patient_keys(other))


def test_no_planted_identifier_is_stored_nor_its_hash(site):
    folder = site.data / "Roe_Jane_1.1"
    (folder / "Roe_Jane.dcm").write_bytes(b"")
    with pytest.warns(UserWarning, match="Invalid value"):
        write_series(folder, number=3, offsets_mm=[0], StudyInstanceUID="1.1", SOPClassUID="Roe")
    site.files["1.2"][5].write_bytes(site.files["1.2"][5].read_bytes()[:-9])
    site.build()
    stored = b"".join(contents(site.out).values())
    names = [name for path in site.data.rglob("*") for name in (path.name, str(path.relative_to(site.data)))]
    planted = ["Roe", "Roe^Jane", "MRN-1", "MRN-2", str(site.data), *names]
    hashes = [
        hashlib.new(kind, text.encode()).hexdigest()[:12] for text in planted for kind in ("sha256", "sha1", "md5")
    ]
    assert [text for text in planted + hashes if text.encode() in stored] == []
    assert site.open().facts("1.1").status == "degraded"


def test_a_failure_keeps_paths_and_a_librarys_words_to_the_terminal(own_corpus, tmp_path, monkeypatch):
    gone, emptied, unlucky, *_ = sorted((own_corpus / "test_series").iterdir())
    shutil.rmtree(gone)
    for path in emptied.rglob("*.dcm"):
        path.write_bytes(b"")
    (own_corpus / "test_series" / "Roe_Jane").mkdir()
    real = build.prepare_study
    monkeypatch.setattr(
        build, "prepare_study", lambda s, *rest: int("Roe") if s.uid == unlucky.name else real(s, *rest)
    )
    tally = kneekit.build_cache(own_corpus, tmp_path / "cache", split="test", recipe="tiny", workers=1).tally
    shown, stored = (" ".join(map(str, each)) for each in (tally.notices, [n.shareable() for n in tally.notices]))
    assert tally.failed == 3 and str(gone) in shown and str(emptied) in shown and "'Roe'" in shown
    assert "Roe" not in stored and str(tmp_path) not in stored


def test_shards_of_two_users_agree_on_patients(site, tmp_path, monkeypatch):
    for index in range(3):
        monkeypatch.setenv(SECRET_VARIABLE, str(tmp_path / f"user{index}" / "secret"))
        site.build(out=tmp_path / f"shard{index}", shard=(index, 3))
    cache = kneekit.open_cache([tmp_path / f"shard{index}" for index in range(3)])
    assert same_patient(cache, "1.1", "1.3") and not same_patient(cache, "1.1", "1.2")
    secret = tmp_path / "user0" / "secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600 and list(secret.parent.iterdir()) == [secret]


@pytest.mark.parametrize("has_secret", [True, False])
def test_a_patients_later_study_is_linked_though_the_data_has_changed(site, monkeypatch, has_secret):
    if not has_secret:
        monkeypatch.setenv(SECRET_VARIABLE, str(site.files["1.1"][0] / "below a file"))
    site.build()
    site.write("1.0", "MRN-2")
    site.write("1.4", "")
    assert site.run().outcomes == {"built": 2, "reused": 3}
    cache = site.open()
    assert same_patient(cache, "1.0", "1.2") and not same_patient(cache, "1.0", "1.1")
    assert cache.patient_keys("1.4") == ()


def test_the_two_formats_agree_on_patients(site, tmp_path, as_format_1):
    site.build(only=["1.1"])
    as_format_1(site)
    assert site.open().patient_keys("1.1") == (short_hash("MRN-1"),)
    site.build(out=tmp_path / "new", only=["1.2", "1.3"])
    cache = kneekit.open_cache([site.out, tmp_path / "new"])
    assert same_patient(cache, "1.1", "1.3") and not same_patient(cache, "1.1", "1.2")


def test_a_run_takes_the_plain_hashes_out_of_a_stored_cache_without_its_sources(site):
    old = kneekit.open_cache(STORED)
    shutil.copytree(STORED, site.out)
    first = next(site.out.glob("*.safetensors"))
    first.rename(f"{first}.stale")
    site.run()
    stored, cache = b"".join(contents(site.out).values()), site.open()
    for uid, own in old.entries.items():
        assert old.facts(uid).patient_hash.encode() not in stored and own.description.source.encode() not in stored
        assert len(cache.patient_keys(uid)) == 2
        np.testing.assert_equal(cache[uid].pixels, old[uid].pixels)
