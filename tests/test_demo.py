import re
import shutil

import pytest
from markupsafe import escape

import kneekit
from kneekit.errors import OutputError
from kneekit.workflows.demo_folder import clear_results
from tests.support import MICRO, flags, run_kneekit
from tests.synth.folders import digests

LEFT_BEHIND = {"data", "labels.csv", "cache", "package", "submission.csv", "report.html"}
SMALL = {"studies": 12, "test_studies": 4, "workers": 1, "overrides": MICRO}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert kneekit.demo(folder, **SMALL).notices == []
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "demo")


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def stop_at(command):
    def on_step(step):
        if step.startswith(command):
            raise KeyboardInterrupt

    return on_step


@pytest.mark.slow
def test_a_small_demo_leaves_everything_and_can_be_run_again(cli, finished, folder):
    result = cli("demo", folder, "--studies", 12, "--test-studies", 4, "--workers", 1, *flags(MICRO))
    assert "says nothing about real ones" in result.stderr and "Macro" in result.stdout
    assert names_in(folder) == names_in(finished) >= LEFT_BEHIND
    assert (folder / "submission.csv").read_text() == (finished / "submission.csv").read_text()


def test_the_page_has_all_that_the_runs_page_has_and_each_unseen_score_as_text(finished):
    page, of_run = ((finished / name).read_text() for name in ("report.html", "package.runs/report.html"))
    rows = re.findall(r"<tr>.*?</tr>", of_run)
    assert len(rows) > 30 and all(row in page for row in rows)
    card = kneekit.evaluate(finished / "submission.csv", finished / "data" / "truth.csv").card
    unseen = page.partition("measured against the planted truth")[2].partition("</section>")[0]
    for finding, auc in card.auc.items():
        assert f"<td>{escape(finding)}</td><td>{'no score' if auc is None else f'{auc:.3f}'}</td>" in unseen


@pytest.mark.slow
def test_another_seed_replaces_a_demo_even_an_interrupted_one(finished, folder):
    with pytest.raises(KeyboardInterrupt):
        kneekit.demo(folder, seed=1, on_step=stop_at("train"), **SMALL)
    assert kneekit.demo(folder, seed=2, **SMALL).notices == []
    assert names_in(folder) == names_in(finished) and len(kneekit.open_cache(folder / "cache")) == 12


@pytest.mark.parametrize(
    ("name", "kept_as"),
    [
        ("labels.csv", "labels.csv.earlier"),
        ("submission.csv.json", "submission.csv.earlier.json"),
        ("report.html", "report.html.earlier"),
        ("cache/.notes", "cache.earlier/.notes"),
        ("package/manifest.json", "package.earlier/manifest.json"),
        ("package.runs/mine.csv", "package.earlier.runs/mine.csv"),
        ("notes.txt", "notes.txt"),
    ],
)
def test_what_the_user_changed_or_added_is_kept(folder, name, kept_as):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("mine")
    assert len(clear_results(folder)) == (name != kept_as)
    assert (folder / kept_as).read_text() == "mine" and names_in(folder) & LEFT_BEHIND == {"data"}


def test_edited_data_is_refused_before_any_result_is_touched(folder):
    (folder / "data" / "train.csv").write_text("mine")
    before = digests(folder)
    with pytest.raises(OutputError, match="would be lost"):
        kneekit.demo(folder, **SMALL)
    assert digests(folder) == before


@pytest.mark.slow
def test_a_demo_of_the_first_release_is_moved_aside_since_it_recorded_nothing(cli, folder):
    (folder / ".kneekit-demo").write_text("")
    result = cli("demo", folder, "--studies", 12, "--test-studies", 4, "--workers", 1, *flags(MICRO))
    assert "  5 set-aside\n" in result.stderr
    assert names_in(folder) >= LEFT_BEHIND | {"cache.earlier", "package.earlier"}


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
    assert page.locator("h2").all_inner_texts()[:3] == ["Unseen studies", "Out-of-fold scores", "Annotated studies"]
