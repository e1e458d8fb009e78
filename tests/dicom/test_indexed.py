"""A tree's headers are read once, by its index, and give what reading them again would."""

import builtins
import os
import pickle
import tempfile
import tracemalloc
from collections import Counter

import pydicom
import pytest
from hypothesis import given, settings

from kneekit.dicom import tree
from kneekit.dicom.corpus import find_dicom_studies
from kneekit.dicom.headers import read_frames
from kneekit.errors import OutputError
from kneekit.files import spool
from kneekit.stacks.study import read_study
from kneekit.testing.strategies import quirk_sets
from tests.series import write_series


def assert_as_if_read_again(corpus):
    for study in corpus.studies:
        paths, _ = study.list_files()
        sent = pickle.loads(pickle.dumps(study))  # as to a worker
        assert study.files.read(paths) == sent.files.read(paths) == list(map(read_frames, paths))


@settings(max_examples=10)
@given(quirks=quirk_sets())
def test_the_index_keeps_every_frame_and_notice(make_study, quirks):
    assert_as_if_read_again(tree.index_tree(make_study(*quirks).folder, 1, lambda *_: None))


@pytest.mark.parametrize("quirk", ["enhanced", "big-endian", "jpeg-lossless"])
def test_the_index_keeps_how_pixels_are_stored(make_study, quirk):
    assert_as_if_read_again(find_dicom_studies(make_study(quirk).folder))


def test_the_index_keeps_a_lookup_table(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4, 100, 16])
    table.add_new("LUTData", "OW", bytes(range(8)))
    write_series(tmp_path, ModalityLUTSequence=[table])
    corpus = find_dicom_studies(tmp_path)
    assert read_study(corpus.studies[0]).stacks[0].frames[0].handle.encoding.lookup_table.first == 100
    assert_as_if_read_again(corpus)


def test_each_file_is_opened_once(tmp_path, monkeypatch):
    paths, opened, real_open = write_series(tmp_path), Counter(), builtins.open
    monkeypatch.setattr(builtins, "open", lambda path, *a, **k: opened.update([path]) or real_open(path, *a, **k))
    assert read_study(find_dicom_studies(tmp_path).studies[0]).images == len(paths)
    assert [opened[str(path)] for path in paths] == [1] * len(paths)


def test_a_file_that_changes_after_indexing_is_read_again(tmp_path):
    paths = write_series(tmp_path, PatientID="one")
    corpus, before = find_dicom_studies(tmp_path), paths[0].stat()
    paths[0].write_bytes(paths[0].read_bytes().replace(b"one ", b"two "))
    while paths[0].stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        paths[0].touch()
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    paths[1].write_bytes(paths[1].read_bytes()[:-100])
    paths[2].unlink()
    assert_as_if_read_again(corpus)


def test_workers_and_small_tasks_find_the_same(tmp_path, monkeypatch):
    for number in (1, 2, 3):
        write_series(tmp_path, number=number, StudyInstanceUID=f"2.{number % 2}")
    expected = [study.list_files() for study in find_dicom_studies(tmp_path).studies]
    monkeypatch.setattr(tree, "FILES_PER_TASK", 5)
    monkeypatch.setattr(tree, "WORTH_WORKERS_S", 0)
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1)
    corpus = find_dicom_studies(tmp_path, workers=2)
    assert [study.list_files() for study in corpus.studies] == expected
    assert_as_if_read_again(corpus)


def test_a_large_index_is_neither_in_memory_nor_under_any_name(tmp_path, monkeypatch):
    (original,) = write_series(tmp_path / "data", offsets_mm=[0], shape=(4, 4))
    for number in range(2000):
        original.with_name(f"{number}.dcm").hardlink_to(original)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1000)
    tracemalloc.start()
    corpus = find_dicom_studies(tmp_path / "data", workers=1)
    held = tracemalloc.take_snapshot().statistics("filename")
    tracemalloc.stop()
    assert sum(each.size for each in held if each.traceback[0].filename.endswith(("walk.py", "spool.py"))) < 20_000
    assert (len(corpus.studies[0].list_files()[0]), list((tmp_path / "temporary").iterdir())) == (2001, [])


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    write_series(tmp_path / "data")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 1)
    with pytest.raises(OutputError, match="gone: cannot be written"):
        find_dicom_studies(tmp_path / "data")
