import pytest

import kneekit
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


def test_a_competition_root_is_whole_with_links_that_lead_to_themselves(own_corpus):
    images = own_corpus / "test_series"
    for folder in (*images.iterdir(), images):
        (folder / "loop").symlink_to("loop")
    assert list(kneekit.scan(own_corpus, split="test", workers=1).tally.status.values()) == ["ok"] * 5
