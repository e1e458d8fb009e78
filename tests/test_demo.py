import pytest

import kneekit
from kneekit.errors import OutputError
from tests.support import MICRO, flags, run_kneekit

LEFT_BEHIND = {"data", "labels.csv", "cache", "package", "submission.csv", "report.html"}


def test_a_small_demo_leaves_everything_and_can_be_run_again(cli, tmp_path):
    command = ("demo", tmp_path, "--studies", 12, "--test-studies", 4, "--workers", 1, *flags(MICRO))
    assert "says nothing about real ones" in cli(*command).stderr
    first = (tmp_path / "submission.csv").read_text()
    assert "Macro" in cli(*command).stdout
    assert {path.name for path in tmp_path.iterdir()} >= LEFT_BEHIND and (
        tmp_path / "submission.csv"
    ).read_text() == first


def test_someone_elses_folder_is_refused(tmp_path):
    (tmp_path / "cache").mkdir()
    with pytest.raises(OutputError, match="is not a demo"):
        kneekit.demo(tmp_path)


@pytest.mark.slow
def test_the_demo_learns_every_finding_from_reports_and_pixels(tmp_path, request):
    result = run_kneekit("demo", tmp_path)
    assert result.returncode == 0, result.stderr
    card = kneekit.evaluate(tmp_path / "submission.csv", tmp_path / "data" / "truth.csv").card
    assert card.studies >= 150 and card.macro_auc >= 0.85 and min(card.auc.values()) >= 0.70
    page = request.getfixturevalue("open_in_browser")(tmp_path / "report.html")
    assert page.locator("h2").all_inner_texts()[:3] == ["ROC curves", "Training", "Attention"]
