"""Writing a corpus loses nothing of a user's, and leaves nothing half-made that passes for whole."""

import os
import shutil
import subprocess
import time

import pytest

import kneekit
from kneekit.errors import DataError, OutputError
from kneekit.notices import Status
from kneekit.testing import write_study
from kneekit.workflows.synth import synthesise
from tests.support import KNEEKIT, flip_bit, wait_until
from tests.synth.folders import copied_before_each_rename, digests


@pytest.fixture
def root(tmp_path):
    synthesise(tmp_path / "data", 1, test_studies=0)
    return tmp_path / "data"


def test_a_second_run_replaces_the_first_and_keeps_a_users_files(root):
    (old,) = root.glob("train_series/*")
    mine = root / "train_series" / "mine" / "scan.dcm"
    mine.parent.mkdir()
    mine.write_text("keep")
    (new,) = synthesise(root, 1, test_studies=0, seed=1)
    assert new.stacks[0].files[0].exists() and not old.exists()
    assert mine.read_text() == "keep"


def test_a_real_corpus_is_never_overwritten(tmp_path):
    for name in ("train.csv", "truth.csv", "synth-manifest.json"):
        (tmp_path / name).write_text("keep")
    with pytest.raises(OutputError, match="not a synthetic corpus"):
        synthesise(tmp_path, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["keep"] * 3


@pytest.mark.parametrize("table", ["train.csv", "reports.csv"])
def test_real_tables_put_where_a_synthetic_corpus_was_are_not_overwritten(root, table):
    (root / table).write_text("real")
    before = digests(root)
    with pytest.raises(OutputError, match=f"{table}: is not as"):
        synthesise(root, 1)
    assert digests(root) == before


def edit_a_file(study):
    flip_bit(next(study.rglob("*.dcm")), -1)


def add_a_file(study):
    (study / "notes.txt").write_text("mine")


def add_a_hidden_file(study):
    (next(study.iterdir()) / ".notes").write_text("mine")


def rename_a_file(study):
    file = next(study.rglob("*.dcm"))
    file.rename(file.with_name("tear-here.dcm"))


def put_an_old_file_in_place_of_one(study):
    mine = study.parents[2] / "mine"
    mine.write_text("mine")
    os.utime(mine, (0, 0))
    mine.replace(next(study.rglob("*.dcm")))


CHANGES = [edit_a_file, add_a_file, add_a_hidden_file, rename_a_file, put_an_old_file_in_place_of_one]


def as_the_first_release_wrote_it(root):
    """Its ledger has only the studies' folders and the tables' SHA-256."""
    entries = (root / ".kneekit-synth").read_text().split()
    (root / ".kneekit-synth").write_text("\n".join(entry for entry in entries if len(entry) >= 64))


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_study_that_the_user_changed_is_refused_before_any_work(root, change, first_release):
    if first_release:
        as_the_first_release_wrote_it(root)
    change(next(root.glob("train_series/*")))
    before = digests(root)
    with pytest.raises(OutputError, match="would be lost"):
        synthesise(root, 1, seed=1, progress=lambda *_: pytest.fail("a study was written"))
    assert digests(root) == before


def test_an_edit_is_seen_in_a_copy_of_the_first_releases_corpus_whose_manifest_came_last(root):
    as_the_first_release_wrote_it(root)
    edit_a_file(next(root.glob("train_series/*")))
    later = time.time() + 1
    os.utime(root / "synth-manifest.json", (later, later))
    with pytest.raises(OutputError, match="would be lost"):
        synthesise(root, 1)


def test_a_change_during_the_run_is_not_lost(root):
    (study,) = root.glob("train_series/*")
    with pytest.raises(OutputError, match=r"notes\.txt"):
        synthesise(root, 1, test_studies=0, progress=lambda *_: add_a_file(study))
    assert (study / "notes.txt").read_text() == "mine"


def test_a_users_folder_with_a_new_studys_name_is_not_lost(root, tmp_path):
    (coming,) = synthesise(tmp_path / "other", 1, test_studies=0, seed=1)
    add_a_file(shutil.copytree(coming.folder, root / "train_series" / coming.study_uid))
    with pytest.raises(OutputError, match="would be lost"):
        synthesise(root, 1, test_studies=0, seed=1)


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize("copied", [False, True])
def test_a_corpus_that_was_only_copied_looked_at_or_thinned_is_replaced(root, tmp_path, first_release, copied):
    old = tmp_path / "old"
    studies = synthesise(old, 1, test_studies=1, seed=3, quirks=["non-dicom-files", "truncated-file"], syntax="rle")
    studies[0].stacks[0].files[0].unlink()
    (studies[1].folder / ".DS_Store").write_text("icons")
    if first_release:
        as_the_first_release_wrote_it(old)
    if copied:
        old = shutil.copytree(old, tmp_path / "copy")
    synthesise(old, 1, test_studies=0)
    assert digests(old) == digests(root)


def test_one_study_is_never_written_over_anything(tmp_path):
    edit_a_file(write_study(tmp_path).folder)
    before = digests(tmp_path)
    with pytest.raises(OutputError, match="holds other files"):
        write_study(tmp_path)
    assert digests(tmp_path) == before


def test_an_interrupted_run_leaves_the_earlier_corpus(root):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = digests(root)
    with pytest.raises(KeyboardInterrupt):
        synthesise(root, 2, seed=1, progress=interrupt)
    assert digests(root) == before


def test_a_second_writer_is_refused_and_does_no_harm(root, tmp_path):
    def intrude(*_):
        with pytest.raises(OutputError, match="another process"):
            synthesise(tmp_path / "contested", 1, seed=1)

    synthesise(tmp_path / "contested", 1, test_studies=0, progress=intrude)
    assert digests(tmp_path / "contested") == digests(root)


def test_a_place_that_cannot_be_written_is_one_message(root):
    with pytest.raises(OutputError, match="cannot be written"):
        synthesise(root / "train.csv" / "below-a-file", 1)


@pytest.mark.slow
def test_a_kill_while_studies_move_in_is_noticed_and_the_next_run_finishes(root, tmp_path, monkeypatch):
    with copied_before_each_rename(root, tmp_path / "states", monkeypatch) as states:
        synthesise(root, 2, test_studies=0, seed=1)
    sound = []
    for state in states:
        try:
            status = kneekit.scan(state, workers=1).tally.status
            sound.append(len(status) if set(status.values()) == {Status.OK} else 0)
        except DataError:
            sound.append(0)
        synthesise(state, 2, test_studies=0, seed=1)
        assert digests(state) == digests(root)
    assert sound == [1, *[0] * 9, 2]  # the old corpus, then failures, then the new


@pytest.mark.slow
def test_a_killed_first_run_is_no_corpus_and_the_next_run_finishes(root):
    whole = digests(root)
    shutil.rmtree(root)
    with subprocess.Popen([*KNEEKIT, "synth", root, "--studies", "500", "--workers", "1"]) as process:
        try:
            wait_until(lambda: len(list(root.rglob("*.dcm"))) > 100, process)
        finally:
            process.kill()
    with pytest.raises(DataError, match="no readable MR study"):
        kneekit.scan(root)
    synthesise(root, 1, test_studies=0)
    assert digests(root) == whole


@pytest.mark.slow
def test_a_worker_that_dies_is_one_message_and_leaves_the_earlier_corpus(root, monkeypatch):
    before = digests(root)
    monkeypatch.setattr("kneekit.synth.corpus.write_one_study", lambda order: os._exit(1))
    with pytest.raises(OutputError, match="workers died"):
        synthesise(root, 1, test_studies=0, workers=2)
    assert digests(root) == before
