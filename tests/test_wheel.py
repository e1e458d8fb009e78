"""kneekit as users get it: built from git, installed apart from the checkout, and run from another folder."""

import os
import subprocess
import sys

import pytest

from tests.support import MICRO, REPOSITORY, flags

pytestmark = pytest.mark.slow


def test_installed_from_a_git_url_it_runs_the_demo_and_the_regression(tmp_path):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("needs a git checkout")
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*install, f"git+{REPOSITORY.as_uri()}"], check=True)
    assert {path.name for path in site.iterdir() if not path.name.endswith("-info")} == {"bin", "kneekit", "lab"}
    assert all((site / package / "py.typed").exists() for package in ("kneekit", "lab"))

    def run(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "capture_output": True, "text": True}
        result = subprocess.run([sys.executable, *map(str, arguments)], check=False, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert run("-c", "import kneekit; print(kneekit.__file__)").startswith(str(site))
    run(site / "bin" / "kneekit", "demo", "--studies", 12, "--test-studies", 4, *flags(MICRO))
    assert (tmp_path / "demo" / "report.html").stat().st_size > 100_000
    assert (site / "kneekit" / "testing" / "golden" / "baseline.csv").exists()
    run(site / "bin" / "kneekit", "regress")
    assert "compare" in run(site / "bin" / "kneekit", "lab", "--help")
