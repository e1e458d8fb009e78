"""pytest fixtures. Put ``pytest_plugins = ["kneekit.testing.fixtures"]`` in a test module or the top conftest.py."""

from collections.abc import Callable
from typing import Any

import pytest

from kneekit.synth.answers import ExpectedStudy
from kneekit.synth.quirks import QUIRKS
from kneekit.synth.study import write_study

__all__ = ["make_study", "plain_study", "quirk", "quirky_study"]


@pytest.fixture(scope="session")
def make_study(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., ExpectedStudy]:
    """Write studies, each into a folder of its own.

    Returns:
        A function that takes the names of quirks and the keywords of ``write_study``, and returns the right answers.

    Example:
        >>> def test_right_knee(make_study):
        ...     study = make_study("dixon", "transpose", seed=3, side="R")
    """

    def make(*quirks: str, **settings: Any) -> ExpectedStudy:
        return write_study(tmp_path_factory.mktemp("study"), quirks, **settings)

    return make


@pytest.fixture
def plain_study(make_study: Callable[..., ExpectedStudy]) -> ExpectedStudy:
    """The study that ``quirky_study`` would be without its quirk."""
    return make_study()


@pytest.fixture(params=list(QUIRKS))
def quirk(request: pytest.FixtureRequest) -> str:
    """Each quirk's name in turn. ``@pytest.mark.parametrize("quirk", [...])`` narrows the choice."""
    return str(request.param)


@pytest.fixture
def quirky_study(make_study: Callable[..., ExpectedStudy], quirk: str) -> ExpectedStudy:
    """A study with each quirk in turn."""
    return make_study(quirk)
