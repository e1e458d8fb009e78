import shutil
from pathlib import Path

import pytest

import kneekit


@pytest.fixture(scope="session")
def exported_dir(package_dir, tmp_path_factory):
    """A copy of the trained package, without its runs folder, as someone might have been sent it."""
    folder = Path(shutil.copytree(package_dir, tmp_path_factory.mktemp("exported") / "package"))
    kneekit.export(folder)
    return folder


@pytest.fixture
def own_export(exported_dir, tmp_path):
    return Path(shutil.copytree(exported_dir, tmp_path / "package"))


@pytest.fixture
def predict(cache_dir):
    """Gives the result for four cached studies, and each member's predictions for them."""
    uids = list(kneekit.open_cache(cache_dir))[:4]

    def predict(package, **options):
        seen = []
        options = {"only": uids, "device": "cpu", "on_study": lambda _, own: seen.extend(own.values())} | options
        return kneekit.predict(cache_dir, package, **options), seen

    return predict
