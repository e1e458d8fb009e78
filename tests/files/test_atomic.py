import pytest

from kneekit.errors import OutputError
from kneekit.files.atomic import atomic_file, write_text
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
