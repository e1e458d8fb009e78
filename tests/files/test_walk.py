import pytest

from kneekit.files.walk import list_files
from kneekit.notices import Status


@pytest.mark.parametrize("target", ["link", ".", "..", "../..", "../../.."])
def test_a_link_that_leads_back_costs_no_file_and_adds_none(tmp_path, target):
    folder = tmp_path / "data" / "study"
    (folder / "series").mkdir(parents=True)
    files = [folder / "series" / name for name in ("a", "z")]
    for path in (*files, tmp_path / "outside", tmp_path / "data" / "other"):
        path.touch()
    (folder / "series" / "link").symlink_to(target)
    listed, notices = list_files(folder)
    assert (listed, Status.of(notices)) == (list(map(str, files)), "ok")
