"""The one rule: kneekit replaces only a file that it wrote and that is unchanged since."""

import io
import os
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

from kneekit.errors import OutputError, TableError
from kneekit.files.outputs import check_output, check_own_folder, set_aside, write_page
from kneekit.notices import Code, Notice
from kneekit.tables.outputs import write_table_output
from kneekit.tables.sidecar import SIDECAR_FORMAT, Sidecar, read_sidecar
from tests.support import codes, contents, flip_bit


def write(path, cell="a", sources=(), **sidecar):
    return write_table_output(path, ["x"], [[cell]], Sidecar(made_by="scan", **sidecar), sources=sources)


def picture(kind):
    content = io.BytesIO()
    Figure(figsize=(1, 1)).savefig(content, format=kind)
    return content.getvalue()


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


@pytest.mark.parametrize(
    "name", ["notes.docx", "IM0001", "mine.csv", "mine.txt", "page.html", "photo.png", "a.csv.json"]
)
def test_a_file_of_the_users_is_refused_whatever_it_is(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(OutputError, match=name):
        check_output(tmp_path / name.removesuffix(".json"), [])
    assert contents(tmp_path) == {name: b"{}"}


def test_a_table_is_replaced_until_it_is_edited_and_stays_private(tmp_path):
    write(out := tmp_path / "labels.v2")
    out.chmod(0o600)
    check_output(out, [])
    assert write(out, "b") == [] and (out.read_text(), out.stat().st_mode & 0o777) == ("x\nb\n", 0o600)
    out.write_text("x\nb\r\n")
    with pytest.raises(OutputError, match="has been edited"):
        check_output(out, [])


@pytest.mark.parametrize("kind", ["png", "svg", "pdf", "html"])
def test_a_page_or_picture_is_replaced_until_any_byte_of_it_changes(tmp_path, kind):
    out, content = tmp_path / f"out.{kind}", b"<p>page</p>" if kind == "html" else picture(kind)
    assert write_page(out, content) == write_page(out, content) == []
    if kind == "png":
        Image.open(out).verify()
    for offset in (3, len(content) // 2, -30, -1):
        check_output(out, [])
        flip_bit(out, offset)
        with pytest.raises(OutputError, match="would be lost"):
            check_output(out, [])
        flip_bit(out, offset)


def test_a_file_that_turns_up_during_the_work_is_set_aside(tmp_path):
    for text in ("first", "second"):
        (tmp_path / "t.csv").write_text(text)
        assert codes(write(tmp_path / "t.csv")) == [Code.SET_ASIDE]
    assert [(tmp_path / name).read_text() for name in ("t.csv.earlier", "t.csv.earlier-2")] == ["first", "second"]


def test_a_worse_result_does_not_replace_a_better_one(tmp_path):
    assert write(tmp_path / "t.csv", status={"1": "degraded"}) == write(tmp_path / "t.csv", "good", status={"1": "ok"})
    assert codes(write(tmp_path / "t.csv", status={"1": "failed"})) == [Code.EARLIER_KEPT]
    assert (tmp_path / "t.csv.earlier").read_text() == "x\ngood\n"
    assert read_sidecar(tmp_path / "t.csv.earlier").status == {"1": "ok"}


@pytest.mark.parametrize("failing", ["t.csv", "t.csv.json"])
@pytest.mark.parametrize("had_one", [False, True])
def test_a_table_and_its_sidecar_arrive_together_or_not_at_all(tmp_path, monkeypatch, failing, had_one):
    if had_one:
        write(tmp_path / "t.csv")
    before, real = contents(tmp_path), Path.replace

    def replace(source, target):
        if Path(target).name == failing:
            raise OSError(28, "No space left on device")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OutputError, match="No space left"):
        write(tmp_path / "t.csv", "b")
    assert contents(tmp_path) == before


def test_a_sidecar_that_cannot_be_written_is_found_first(tmp_path):
    (tmp_path / "t.csv.json").mkdir()
    for out in ("t.csv", "t" * 249 + ".csv"):
        with pytest.raises(OutputError):
            check_output(tmp_path / out, [])
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv.json"]


@pytest.mark.parametrize(("source", "widest"), [(0o600, 0o600), (0o640, 0o660), (0o400, 0o600)])
def test_a_table_is_no_more_readable_than_its_source(tmp_path, source, widest):
    (tmp_path / "source").touch()
    (tmp_path / "source").chmod(source)
    write(tmp_path / "t.csv")
    write(tmp_path / "t.csv", sources=[tmp_path / "source", None])
    assert [path.stat().st_mode & 0o777 & ~widest for path in tmp_path.glob("t.csv*")] == [0, 0]


def test_a_sidecar_holds_nothing_private_and_a_newer_one_is_refused(tmp_path):
    notices = [Notice("bad-file", "is empty", "/data/Smith/1.dcm", "Smith"), Notice("gap", "has a gap", "kn\udce9e")]
    write(tmp_path / "t.csv", notices=notices)
    assert read_sidecar(tmp_path / "t.csv").notices == [
        Notice("bad-file", "is empty"),
        Notice("gap", "has a gap", "kn\\udce9e"),
    ]
    (tmp_path / "t.csv.json").write_text(f'{{"format": {SIDECAR_FORMAT + 1}, "made_by": "scan"}}')
    with pytest.raises(TableError, match="Upgrade"):
        read_sidecar(tmp_path / "t.csv")


def test_a_pipe_a_device_or_a_link_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / "t.csv")
    (tmp_path / "link").symlink_to(tmp_path / "t.csv")
    (tmp_path / "dangling").symlink_to(tmp_path / "nothing")
    for out in ("pipe", "link", "dangling"):
        with pytest.raises(OutputError, match=r"a device or a pipe|a link"):
            check_output(tmp_path / out, [])


def test_a_folder_can_be_set_aside_too(tmp_path):
    (tmp_path / "folder").mkdir()
    assert set_aside(tmp_path / "folder") == tmp_path / "folder.earlier" and not (tmp_path / "folder").exists()
