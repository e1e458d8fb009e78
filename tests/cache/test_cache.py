import os
import shutil
from dataclasses import replace
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

import kneekit
from kneekit.cache import build, entry, recipe_file, store, versions
from kneekit.cache.store import entry_files
from kneekit.errors import CacheError, DataError, OutputError
from kneekit.imaging import fingerprint
from kneekit.notices import Code, Status
from tests.series import write_series
from tests.support import MICRO, codes, contents, flags, flip_bit, rows_of, write_rows


@pytest.fixture
def run(own_corpus, tmp_path):
    def cache(*overrides, data=own_corpus, out=tmp_path / "cache", **options):
        options = {"split": "test", "recipe": "tiny", "workers": 1} | options
        return kneekit.build_cache(data, out, overrides=[*MICRO, *overrides], **options)

    return cache


def study_folders(root):
    return [root / "test_series" / row["StudyInstanceUID"] for row in rows_of(root / "test.csv")]


def test_a_cache_maps_uids_to_the_present_slots(cache_dir, corpus):
    cache = kneekit.open_cache(cache_dir)
    assert list(cache) == sorted(row["StudyInstanceUID"] for row in rows_of(corpus / "train.csv"))
    assert len({len(study.pixels) for study in cache.values()}) > 1
    assert {(v.shape, v.dtype.name) for study in cache.values() for v in study.pixels.values()} == {
        ((5, 32, 32), "uint8")
    }
    assert cache.recipe == kneekit.load_recipe("tiny", MICRO) and "9.9" not in cache


def test_the_files_are_safetensors(cache_dir):
    cache = kneekit.open_cache(cache_dir)
    uid, own = next(iter(cache.entries.items()))
    np.testing.assert_equal(load_file(own.path), cache[uid].pixels)


def test_pixels_are_held_only_within_the_share_of_free_memory(cache_dir, monkeypatch):
    def is_mapped(cache):
        volume = next(iter(next(iter(cache.values())).pixels.values()))
        return not isinstance(volume.base.base, bytes)

    cache = kneekit.open_cache(cache_dir)
    monkeypatch.setattr(store, "free_memory_bytes", lambda: 2 * sum(own.pixel_bytes for own in cache.entries.values()))
    assert not cache.hold(cache, 0.49) and is_mapped(cache)
    assert cache.hold(cache, 0.5) and not is_mapped(cache)


@pytest.mark.skipif(not psutil.LINUX, reason="limits are read on Linux only")
def test_free_memory_respects_a_limit_on_the_process(monkeypatch):
    allowed = psutil.Process().memory_info().data + 10**8
    monkeypatch.setattr(
        psutil.Process, "rlimit", lambda self, kind: (allowed if kind == psutil.RLIMIT_DATA else -1, -1)
    )
    assert store.free_memory_bytes() == pytest.approx(10**8, rel=0.1)


def test_only_what_has_changed_is_rebuilt(run, own_corpus, tmp_path):
    assert (run().outcomes, run().outcomes) == ({"built": 5}, {"reused": 5})
    touched, renamed, *_ = (next(folder.rglob("*.dcm")) for folder in study_folders(own_corpus))
    os.utime(touched, ns=(0, 0))
    renamed.rename(renamed.with_name("other.dcm"))
    assert run().outcomes == {"rebuilt": 2, "reused": 3}

    first, second, *_ = entry_files(tmp_path / "cache")
    first.write_bytes(first.read_bytes()[:-1])
    second.unlink()
    assert run().outcomes == {"rebuilt": 1, "built": 1, "reused": 3}

    rows = rows_of(own_corpus / "test_series.csv")
    write_rows(own_corpus / "test_series.csv", rows[1:])
    assert run().outcomes == {"rebuilt": 1, "reused": 4}
    assert run("train.epochs=9").outcomes == {"reused": 5}
    assert run(data=own_corpus.rename(tmp_path / "moved")).outcomes == {"reused": 5}
    assert run("image.crop_mm=120", data=tmp_path / "moved").outcomes == {"rebuilt": 5}


def test_a_new_version_of_the_preprocessing_rebuilds(run, monkeypatch):
    run()
    monkeypatch.setattr(
        versions, "pixel_fingerprint", lambda s: fingerprint.pixel_fingerprint(s).model_copy(update={"version": 2})
    )
    assert run().outcomes == {"rebuilt": 5}


@pytest.mark.slow
def test_workers_and_shards_change_no_byte(run, tmp_path):
    run()
    run(out=tmp_path / "two", workers=2)
    assert [sum(run(out=tmp_path / f"shard{index}", shard=(index, 2)).outcomes.values()) for index in (0, 1)] == [3, 2]
    expected = contents(tmp_path / "cache")
    assert contents(tmp_path / "two") == contents(tmp_path / "shard0") | contents(tmp_path / "shard1") == expected
    assert len(kneekit.open_cache([tmp_path / "shard0", tmp_path / "shard1"])) == 5


def test_it_opens_moved_and_without_its_dicom_or_its_recipe_file(run, own_corpus, tmp_path):
    run()
    shutil.rmtree(own_corpus)
    (tmp_path / "cache" / "cache.json").unlink()
    cache = kneekit.open_cache((tmp_path / "cache").rename(tmp_path / "moved"))
    assert (len(cache), cache.recipe.image.size) == (5, 32)


def test_mixed_settings_are_refused(run, tmp_path):
    run()
    run("image.size=40", shard=(0, 2))
    with pytest.raises(CacheError, match=r"image\.size = \d+ and \d+"):
        kneekit.open_cache(tmp_path / "cache")


@pytest.mark.parametrize(("grey_levels", "is_same"), [(0, True), (1, True), (2, False), (100, False)])
def test_two_copies_of_a_study_must_show_the_same_but_for_rounding(run, tmp_path, grey_levels, is_same):
    run(shard=(0, 5))
    first = kneekit.open_cache(tmp_path / "cache")
    (study,) = first.values()
    pixels = {slot: volume.copy() for slot, volume in study.pixels.items()}
    last = list(pixels.values())[-1]
    last.flat[last.argmin()] += grey_levels
    (tmp_path / "other").mkdir()
    entry.write_entry(tmp_path / "other", replace(study, pixels=pixels), first.settings, "")
    for folders in permutations([tmp_path / "cache", tmp_path / "other"]):
        if is_same:
            assert list(kneekit.open_cache(folders)) == [study.uid]
        else:
            with pytest.raises(CacheError, match="different versions of one study"):
                kneekit.open_cache(folders)


def test_a_bad_file_costs_a_slice_and_a_bad_study_a_study(own_corpus, cli, tmp_path):
    first, second, third, *_ = study_folders(own_corpus)
    bad_file = next(first.rglob("*.dcm"))
    bad_file.write_bytes(bad_file.read_bytes()[:-50])
    command = ("cache", own_corpus, "--split", "test", "--out", tmp_path / "cache", "--workers", 1, *flags(MICRO))
    assert f"{bad_file}: is cut short" in cli(*command).stderr
    assert f"{bad_file}: is cut short" in cli(*command, "--max-degraded", 0, status=3).stderr

    for path in second.rglob("*.dcm"):
        path.write_bytes(b"")
    shutil.rmtree(third)
    for study in (second, third):
        entry.entry_path(tmp_path / "cache", study.name).unlink()
    said = cli(*command, status=3).stderr
    assert (
        "2 ok, 1 degraded, 2 failed" in said
        and f"{second.name}: none of its" in said
        and f"{third.name}: its folder" in said
    )
    cli(*command, "--max-failed", 2)
    cache = kneekit.open_cache(tmp_path / "cache")
    assert (len(cache), cache[first.name].status) == (3, Status.DEGRADED)


def test_a_file_that_the_mount_withheld_is_tried_again(run, own_corpus, tmp_path, monkeypatch):
    study, real = study_folders(own_corpus)[0], open
    withheld = str(next(study.rglob("*.dcm")))

    def flaky(path, *arguments, **options):
        if path == withheld:
            raise OSError(5, "Input/output error")
        return real(path, *arguments, **options)

    with monkeypatch.context() as mount:
        mount.setattr("builtins.open", flaky)
        assert run().tally.status[study.name] is Status.DEGRADED
    assert (run().outcomes, run().outcomes) == ({"rebuilt": 1, "reused": 4}, {"reused": 5})
    assert kneekit.open_cache(tmp_path / "cache")[study.name].status is not Status.DEGRADED


def test_a_run_in_which_every_study_fails_is_an_error(run, own_corpus):
    for path in own_corpus.rglob("*.dcm"):
        path.write_bytes(b"")
    with pytest.raises(DataError, match="all 5 studies failed"):
        run()


def test_an_unforeseen_error_costs_one_study(run, own_corpus, monkeypatch):
    unlucky, real = study_folders(own_corpus)[2].name, build.prepare_study
    monkeypatch.setattr(
        build, "prepare_study", lambda study, *rest: 1 / 0 if study.uid == unlucky else real(study, *rest)
    )
    assert run().outcomes == {"built": 4, "failed": 1}


def test_a_study_that_has_left_the_data_is_kept_and_counted(run, own_corpus):
    run()
    write_rows(own_corpus / "test.csv", rows_of(own_corpus / "test.csv")[1:])
    assert codes(run().tally.notices).count(Code.LEFTOVER_STUDY) == 1


def test_data_can_be_deleted_once_it_is_cached(run, own_corpus, tmp_path):
    run()
    shutil.rmtree(study_folders(own_corpus)[0])
    result = run()
    assert (result.outcomes, codes(result.tally.notices).count(Code.LEFTOVER_STUDY)) == ({"reused": 5}, 1)
    assert run("image.size=40").outcomes == {"rebuilt": 4, "failed": 1}
    assert len(kneekit.open_cache(tmp_path / "cache")) == 4


def test_a_disk_that_is_too_small_is_refused_before_any_work(run, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    with pytest.raises(OutputError, match="100 kB free"):
        run()
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("name", ["thesis.docx", "cache.json"])
def test_someone_elses_folder_is_refused(run, tmp_path, name):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / name).write_text('{"mine": 1}')
    with pytest.raises(OutputError, match="is not a cache"):
        run()


def test_a_cache_holds_no_name_date_or_path_and_a_uid_names_no_path(run, tmp_path):
    header = {"PatientName": "Roe^Jane", "PatientID": "MRN-4711", "StudyDate": "20240229", "AccessionNumber": "ACC-815"}
    with pytest.warns(UserWarning, match="Invalid value"):
        paths = write_series(tmp_path / "tree" / "Roe_Jane", StudyInstanceUID="../../x", **header)
    paths[0].with_name("Roe_Jane.dcm").write_bytes(b"")
    run(data=tmp_path / "tree")
    stored = b"".join(contents(tmp_path / "cache").values())
    assert [text for text in (b"Roe", b"MRN-4711", b"20240229", b"ACC-815", b"tree") if text in stored] == []
    assert kneekit.open_cache(tmp_path / "cache")["../../x"].status is Status.DEGRADED


@pytest.mark.slow
def test_verify_finds_a_flipped_bit_anywhere_and_a_truncated_file(run, cli, tmp_path):
    run()
    assert "sound (5 studies)" in cli("verify", tmp_path / "cache").stdout
    path = entry_files(tmp_path / "cache")[2]
    whole, header = path.read_bytes(), entry.read_entry(path).data_offset
    for offset in [*range(0, 60), *range(60, header, 7), header, len(whole) - 1]:
        flip_bit(path, offset)
        with pytest.raises(CacheError, match=path.name):
            entry.read_entry(path, verify=True)
        path.write_bytes(whole)
    path.write_bytes(whole[:-1])
    assert path.name in cli("verify", tmp_path / "cache", status=1).stderr


def test_a_changed_recipe_file_is_refused_until_the_cache_is_run_again(run, cli, tmp_path):
    run()
    flip_bit(path := tmp_path / "cache" / "cache.json", path.read_bytes().find(b'"epochs": ') + 10)
    assert "cache.json" in cli("verify", tmp_path / "cache", status=1).stderr
    with pytest.raises(CacheError, match=r"cache\.json: is damaged"):
        kneekit.train(tmp_path / "cache", tmp_path / "package")
    assert run().outcomes == {"reused": 5} and kneekit.verify(tmp_path / "cache").problems == []


def test_a_newer_format_is_refused_and_not_replaced(run, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(entry, "CACHE_FORMAT", 3)
        later.setattr(recipe_file, "CACHE_FORMAT", 3)
        run()
    before = contents(tmp_path / "cache")
    for attempt in (run, lambda: kneekit.open_cache(tmp_path / "cache")):
        with pytest.raises(CacheError, match=r"cache format 3.*Upgrade"):
            attempt()
    assert contents(tmp_path / "cache") == before
