"""A pytest plug-in that removes costs which every test pays and no test is about."""

import gc
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import pytest

# torch and pandas bring half a million objects that live until the end. By default, Python looks for garbage after
# every 700 new objects, and goes through all of those again and again.
gc.set_threshold(50_000)

# Each file's tests go to one worker, which builds the file's fixtures once. These share costly fixtures across files.
TOGETHER = {
    "tests/exports/": "exports",
    "tests/imaging/test_invariance.py": "quirks",
    "tests/synth/test_quirks.py": "quirks",
    "tests/workflows/test_quirks.py": "quirks",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Make the groups for ``--dist loadgroup``."""
    for item in items:
        file = item.nodeid.partition("::")[0]
        group = next((name for start, name in TOGETHER.items() if file.startswith(start)), file)
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def entry_points_read_once():
    """Each model that is built looks for plug-ins in every installed distribution, and the tests build thousands.

    They are read again when a test changes ``sys.path``, or adds to or removes from a folder on it.
    """

    @cache
    def read(state):
        return entry_points(group="kneekit.parts")

    def remembered(**selection):
        state = tuple((folder, folder.stat().st_mtime_ns) for folder in map(Path, sys.path) if folder.is_dir())
        return read(state).select(**selection)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kneekit.models.registry.entry_points", remembered)
        yield
