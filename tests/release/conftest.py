import pytest

from tests.release.examples import quick


@pytest.fixture
def workspace(corpus, tmp_path, monkeypatch):
    """An empty working folder in which ``data`` is a small competition root."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(corpus)
    return tmp_path


@pytest.fixture
def run(cli, workspace):
    """Run documented command lines in the workspace, and return the last one's result. ``extra`` options win."""

    def run(*commands, extra=(), status=0):
        results = [cli(*quick(command), *extra, status=status) for command in commands]
        return results[-1]

    return run
