import functools
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import kneekit
from kneekit.cache.pseudonyms import SECRET_VARIABLE
from kneekit.cli.main import main
from kneekit.workflows.synth import synthesise
from tests.support import MICRO, contents

pytest_plugins = ["kneekit.testing.fixtures", "tests.quicker"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def secret_outside_home(tmp_path_factory):
    """Caching creates the user's secret, and tests leave the real one alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SECRET_VARIABLE, str(tmp_path_factory.mktemp("config") / "secret"))
        yield


@pytest.fixture(scope="session")
def real_dicom():
    folder = Path(__file__).parents[2] / "shared" / "data" / "dicom"
    if not folder.is_dir():
        pytest.skip("the real DICOM files are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def shared_study(make_study):
    """Gives the study with one quirk, which is written once. Tests that change a study use ``make_study``."""
    return functools.cache(make_study)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A small competition root. Tests that change it work on ``own_corpus``."""
    root = tmp_path_factory.mktemp("corpus") / "data"
    synthesise(root, 30, test_studies=5, annotated=15, workers=1)
    tables = contents(root)
    yield root
    assert contents(root) == tables, "A test has changed the shared corpus, and so what later tests were given."


@pytest.fixture
def own_corpus(corpus, tmp_path):
    """The five test studies of ``corpus``, to be damaged."""
    return Path(
        shutil.copytree(corpus, tmp_path / "data", ignore=shutil.ignore_patterns("train_series", "synth-manifest.json"))
    )


@pytest.fixture(scope="session")
def cache_dir(corpus):
    folder = corpus.with_name("cache")
    kneekit.build_cache(corpus, folder, recipe="tiny", overrides=MICRO, workers=1)
    return folder


@pytest.fixture(scope="session")
def package_dir(corpus, cache_dir):
    """One member, with fold 0 held out."""
    folder = corpus.with_name("package")
    kneekit.train(cache_dir, folder, labels=corpus / "truth.csv", studies=corpus / "train.csv", device="cpu")
    return folder


@pytest.fixture
def own_package(package_dir, tmp_path):
    shutil.copytree(f"{package_dir}.runs", tmp_path / "package.runs")
    return Path(shutil.copytree(package_dir, tmp_path / "package"))


@pytest.fixture
def cli():
    """Run the command line in this process. Any exception that would be a traceback fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def open_in_browser():
    """Open a page in Chromium, and check that it draws all its pictures, asks for nothing and fits a phone."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 400, "height": 800})
        events = []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda happened: events.append(happened))

        def open_page(path):
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
            return page

        yield open_page
