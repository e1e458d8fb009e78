import os

import pytest

from kneekit.errors import OutputError, TableError
from kneekit.files.atomic import atomic_file, write_text
from kneekit.files.outputs import check_output, check_own_folder
from kneekit.files.sidecar import Sidecar, read_sidecar, write_sidecar
from kneekit.notices import Notice
from tests.support import contents


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "out", "old")
    with pytest.raises(OutputError, match="No space left"), atomic_file(tmp_path / "out") as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert contents(tmp_path) == {"out": b"old"}


def test_outputs_get_ordinary_permissions(tmp_path):
    write_text(tmp_path / "ours", "")
    (tmp_path / "plain").touch()
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("out", "said"),
    [("in.csv", "is the input"), ("link/x.csv", "lies inside"), ("other", "is a folder"), ("x.xlsx", "written as CSV")],
)
def test_an_output_never_replaces_an_input(tmp_path, out, said):
    for name in ("data", "other"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "data")
    with pytest.raises(OutputError, match=said):
        check_output(tmp_path / out, [tmp_path / "data", None, tmp_path / "in.csv"])


@pytest.mark.parametrize(("out", "given"), [("a.csv.json", "a.csv"), ("a", "a.json")])
def test_an_output_and_an_input_never_meet_in_a_sidecar(tmp_path, out, given):
    with pytest.raises(OutputError, match="sidecar"):
        check_output(tmp_path / out, [tmp_path / given])


def test_only_an_empty_folder_or_our_own_is_written_into(tmp_path):
    (tmp_path / ".DS_Store").touch()
    check_own_folder(tmp_path, ["*.ours"], "cache")
    (tmp_path / "thesis.docx").touch()
    with pytest.raises(OutputError, match="is not a cache"):
        check_own_folder(tmp_path, ["*.ours"], "cache")


def test_a_sidecar_does_not_speak_for_another_table(tmp_path):
    write_text(tmp_path / "t.csv", "a")
    write_sidecar(tmp_path / "t.csv", Sidecar(made_by="predict", values="ranks"))
    assert read_sidecar(tmp_path / "t.csv").values == "ranks"
    write_text(tmp_path / "t.csv", "b")
    assert read_sidecar(tmp_path / "t.csv") is None


def test_a_sidecar_takes_any_file_name_and_a_newer_one_is_refused(tmp_path):
    write_text(tmp_path / "t.csv", "a")
    write_sidecar(
        tmp_path / "t.csv", Sidecar(made_by="scan", notices=[Notice("bad-file", "is empty", "kn\udce9e.dcm")])
    )
    assert read_sidecar(tmp_path / "t.csv").notices[0].where == "kn\\udce9e.dcm"
    write_text(tmp_path / "t.csv.json", '{"format": 2, "made_by": "scan"}')
    with pytest.raises(TableError, match="Upgrade"):
        read_sidecar(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("files", "out"),
    [
        ({"notes.docx": b"PK"}, "notes.docx"),
        ({"IM0001": bytes(128) + b"DICM"}, "IM0001"),
        ({"1.study.safetensors": b"x"}, "1.study.safetensors"),
        ({"manifest.json": b"{}"}, "manifest.json"),
        ({"manifest.json": b"{}", "oof.csv": b"x"}, "oof.csv"),
        ({"new.csv.json": b"{}"}, "new.csv"),
    ],
)
def test_a_file_that_was_made_for_another_purpose_is_not_replaced(tmp_path, files, out):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(OutputError, match=out):
        check_output(tmp_path / out, [])


def test_an_earlier_output_may_be_replaced_whatever_its_name_and_stays_private(tmp_path):
    write_text(out := tmp_path / "labels.v2", "old")
    write_sidecar(out, Sidecar(made_by="labels"))
    out.chmod(0o600)
    check_output(out, [])
    write_text(out, "new")
    assert (out.read_text(), out.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_or_a_device_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for out in (tmp_path / "pipe", "/dev/stdout", "/dev/null"):
        with pytest.raises(OutputError, match="a device or a pipe"):
            check_output(out, [])
