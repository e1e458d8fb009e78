"""Every file that the lab writes follows kneekit's rule for outputs, and gives away no name."""

import stat

import numpy as np
import pytest

import lab
from kneekit.tables.sidecar import Sidecar, read_sidecar

COMMANDS = {
    "fuse a.csv b.csv --out out.csv": "out.csv",
    "fuse long.csv --out out.csv": "out.csv",
    "agree a.csv b.csv --out out.csv": "out.csv",
    "plan a.csv b.csv --truth truth.csv --budget 10 --out out.csv": "out.csv",
    "simulate --truth truth.csv --out sources": "sources/source-2.csv",
    "explore --lam 0 --steps 1 --workers 1 --out out.html": "out.html",
    "hsic --plot out.svg": "out.svg",
    "fuse a.csv b.csv --out fused.csv --plot out.png": "out.png",
}


@pytest.fixture
def folder(table, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table("a.csv", rng.random(40))
    table("b.csv", rng.random(40))
    table("truth.csv", np.arange(20) % 2)
    (tmp_path / "long.csv").write_text("item,source,label\n1,a,1\n1,b,1\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("command", "name"), COMMANDS.items())
def test_only_an_unchanged_output_is_replaced(folder, cli, command, name):
    cli("lab", *command.split())
    cli("lab", *command.split())
    (folder / name).write_bytes((folder / name).read_bytes() + b"1.2.99,1\n")
    (folder / "fused.csv").unlink(missing_ok=True)
    (folder / "sources/source-1.csv").unlink(missing_ok=True)
    for _ in ("edited", "with no sidecar"):
        before = contents(folder)
        assert "would be lost" in cli("lab", *command.split(), status=1).stderr
        assert contents(folder) == before
        (folder / f"{name}.json").unlink(missing_ok=True)


@pytest.mark.parametrize(("command", "name"), list(COMMANDS.items())[:5])
def test_a_table_is_no_more_readable_than_its_sources(folder, cli, command, name):
    for source in folder.glob("*.csv"):
        source.chmod(0o600)
    cli("lab", *command.split())
    assert {stat.S_IMODE((folder / file).stat().st_mode) for file in (name, f"{name}.json")} == {0o600}


def test_no_sidecar_names_an_input(table, tmp_path, monkeypatch):
    """The inputs draw every notice that concerns one of them, by relative paths that have the same file name."""
    monkeypatch.chdir(tmp_path)
    hard = np.random.default_rng(0).random((60, 2)).round()
    marks = Sidecar(made_by="predict", in_sample=["1.2.0"], unscored=["1.2.1"])
    table("Doe/Doe.csv", hard, sidecar=marks)
    table("Doe-2/Doe.csv", hard[:55, :1])
    table("Doe-3.csv", np.random.default_rng(1).random((60, 2)))
    table("Doe-truth.csv", np.arange(20) % 2)
    rows = "1,Doe,mild\n1,Doe,mild\n1,DOE,Doe\n1,Doe 2,\n2,Doe,NA\n3,Doe,severe\n"
    (tmp_path / "Doe-long.csv").write_text("item,source,label\n" + rows)
    tables = ["Doe/Doe.csv", "Doe-2/Doe.csv", "Doe-3.csv", "Doe-3.csv"]
    lab.fuse(tables, "out/fused.csv")
    lab.fuse(["Doe-long.csv"], "out/long.csv")
    lab.agree(tables, "out/disputes.csv")
    lab.plan(tables[1:3], "Doe-truth.csv", "out/list.csv", budget=10)
    lab.write_sources("Doe-truth.csv", "out/sources")
    sidecars = [path.read_text().lower() for path in (tmp_path / "out").rglob("*.json")]
    assert len(sidecars) == 8 and not [text for text in sidecars if "doe" in text or str(tmp_path) in text]
    assert "/" not in (tmp_path / "out/disputes.csv").read_text()
    stored = read_sidecar("out/fused.csv")
    assert {("in-sample", "source 1"), ("mismatched-studies", "source 2")} < {(n.code, n.where) for n in stored.notices}
    assert any("sources 1 and 2 agree" in notice.detail for notice in stored.notices)
    assert len(stored.settings["inputs_sha256"]) == stored.settings["sources"] == 3
