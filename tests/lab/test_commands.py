import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lab
from kneekit.cli.advice import ADVICE
from kneekit.notices import Code, Notice
from lab.cli import shared, simulate
from lab.cli.main import NAMES
from lab.simulation import methods
from lab.simulation.sources import SCENARIOS

EXAMPLES = {
    "pixel --constraint row": "Lowest trace: 1.000, at any s",
    "hsic --swap": "0.1225",
    "toy --steps 50 --annotator 0.1,0.1 --annotator 0,0.5": "learned FNR",
    "toy --steps 50 --lam 0 --lam 1 --seeds 2": "Seeds for each lambda: 2",
    "agree a.csv $b$.csv": "disagreements",
    "agree a.csv $b$.csv --truth truth.csv": "Counted against 30 annotated studies",
    "fuse a.csv $b$.csv --method stack --truth truth.csv --out fused.csv": "The cross-validated gain is",
    "fuse a.csv $b$.csv --method bwa --out fused.csv": "weight",
    "fuse a.csv $b$.csv --out fused.csv": "60 items from 2 sources",
    "fuse a.csv $b$.csv c.csv --method dawid-skene --out fused.csv": "false-negative rate",
    "simulate --source 0.1,0.1,0.2 --report 0.1,0.1 --studies 50 --seeds 1 --method majority": "Simulated",
    "interval --auc 0.8 --positives 9 --negatives 49": "0.618 to 0.982",
    "compare a.csv $b$.csv --truth truth.csv": "Verdict on a.csv and $b$.csv",
    "plan a.csv $b$.csv c.csv --truth truth.csv --budget 20 --out list.csv": "20 cells",
}


@pytest.fixture
def folder(table, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    truth = (rng.random((60, 2)) < 0.4) * 1.0
    for name, labels in zip(
        ["a.csv", "$b$.csv", "c.csv"], SCENARIOS["decent"].draw(truth, rng).swapaxes(0, 1), strict=False
    ):
        table(name, labels)
    table("truth.csv", truth[:30])
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_command_reads_well_and_gives_the_same_json_twice(folder, cli, lab_json, example):
    assert EXAMPLES[example] in cli("lab", *example.split()).stdout
    assert lab_json(*example.split(), "--seed=4") == lab_json(*example.split(), "--seed=4")


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_each_command_draws(folder, cli, example):
    from matplotlib.image import imread

    cli("lab", *example.split(), "--plot", "figure.png")
    assert imread(folder / "figure.png")[..., :3].std() > 0.03


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_the_same_result_gives_the_same_figure(folder, cli, monkeypatch, suffix):
    for name, clock in (("one", "0"), ("two", "100000")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", clock)
        cli("lab", "hsic", "--plot", f"{name}.{suffix}")
    assert (folder / f"one.{suffix}").read_bytes() == (folder / f"two.{suffix}").read_bytes()


def test_the_fixed_json_keys(lab_json):
    interval = lab_json("interval", "--auc=0.8", "--positives=9", "--negatives=49")
    keys = ("se", "hanley_mcneil_low", "hanley_mcneil_high", "low", "high")
    assert [interval[key] for key in keys] == pytest.approx([0.0927, 0.618, 0.982, 0.532, 0.960], abs=5e-4)
    toy = lab_json("toy", "--preset=sloppy", "--lam=0.55", "--start=identity", "--steps=300")
    dice = [toy[key] for key in ("dice", "peak_dice", "majority_dice", "weighted_dice")]
    assert dice == pytest.approx([0, 0.965, 0.786, 0.974], abs=0.002)
    assert toy["notices"][0]["code"] == "swapped"
    assert lab_json("hsic", "--fpr=0.1", "--fnr=0.2", "--prevalence=0.5", "--swap")["trace"] == pytest.approx(0.3)
    assert lab_json("pixel", "--t=0.8", "--constraint=column")["trace"] == pytest.approx(1.3)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("pixel --t 1.5", 1, "above 0 and below 1"),
        ("pixel --t nan", 1, "above 0 and below 1"),
        ("pixel --plot a.csv", 1, "no name for a figure"),
        ("hsic --fpr 1.2", 1, "false-positive rate is 1.2, which is impossible"),
        ("hsic --prevalence -1", 1, "prevalence is -1"),
        ("toy --annotator 0.1,nan", 1, "false-negative rate is nan"),
        ("toy --annotator 0.1", 2, "FPR,FNR"),
        ("toy --lam -1", 1, "Lambda is -1"),
        ("toy --steps 1000000000", 1, "100,000"),
        ("explore --out a.csv", 1, "no name for a page"),
        ("interval --auc 80 --positives 9 --negatives 9", 1, "AUC is 80"),
        ("interval --auc 0.8 --positives 0 --negatives 9", 1, "needs both classes"),
        ("interval --auc 0.8 --positives 9 --negatives 9 --gap 0", 1, "gap is 0"),
        ("simulate --source 0.1,0.1,0,1", 1, "comes before it"),
        ("simulate --source 0.1,0.1,1 --studies 50", 1, "no source ever speaks"),
        ("simulate --out sources", 2, "together"),
        ("simulate --truth truth.csv --out sources --seeds 5", 2, "--seeds does nothing with --out"),
        ("simulate --blank 0", 2, "--blank does nothing without --out"),
        ("toy --objective joint --lam 1", 1, "no penalty"),
        ("train cache --source a.csv --init old --plot old/rates.png", 1, "inside the input"),
        ("compare a.csv --truth truth.csv", 2, "two or more"),
        ("compare a.csv nowhere.csv --truth truth.csv", 1, "nowhere.csv: cannot be read"),
        ("train cache --source a.csv --penalty none --lam 1", 1, "no penalty"),
    ],
)
def test_bad_input_gets_a_clear_message(folder, cli, arguments, status, message):
    assert message in cli("lab", *arguments.split(), status=status).stderr


def test_simulate_writes_sources(folder, lab_json):
    written = lab_json("simulate", "--scenario=decent", "--truth=truth.csv", "--out=sources")["sources"]
    assert [each["path"] for each in written] == [f"sources/source-{n}.csv" for n in (1, 2, 3, 4)]


def test_the_choices_on_the_command_line_are_the_librarys():
    assert (tuple(SCENARIOS), methods.METHODS) == (simulate.SCENARIOS, simulate.METHODS)


@pytest.mark.parametrize("name", NAMES)
def test_help_has_an_example(cli, name):
    assert f"kneekit lab {name} " in " ".join(cli("lab", name, "--help").stdout.partition("Example")[2].split())


@pytest.mark.parametrize("name", ["agree", "fuse", "compare", "plan"])
def test_help_lists_the_options_for_tables_apart(cli, name):
    usual, _, for_tables = cli("lab", name, "--help").stdout.partition("Reading the tables:")
    assert "--truth" in usual and "--patient-column" in for_tables


def test_warnings_say_what_to_do_once_for_each_code(capsys):
    copies = Notice(Code.DEPENDENT_SOURCES, f"they copy. {ADVICE[Code.DEPENDENT_SOURCES][:-1]}")
    notices = [Notice(Code.TIE, "one"), Notice(Code.TEST_SET, "harmless"), Notice(Code.TIE, "two"), copies]
    shared.report(False, {}, lambda: None, notices)
    said = capsys.readouterr().err
    assert f"Warning (tie): one.\nWarning (tie): two.\n  What to do: {ADVICE[Code.TIE]}\n" in said
    assert (said.count("Warning"), said.count("What to do")) == (4, 1)


def test_every_public_name_resolves():
    assert [name for name in lab.__all__ if getattr(lab, name).__name__ != name] == ["Caution"]
    assert lab.Caution.SWAPPED == "swapped"


@pytest.mark.parametrize("name", sorted(set(lab.__all__) - {"Caution", "LabError"}))
def test_a_public_name_explains_its_arguments_with_an_example(name):
    public = getattr(lab, name)
    assert re.findall(r"^ *(Args|Returns|Example):$", public.__doc__, re.MULTILINE) == ["Args", "Returns", "Example"]
    assert [each for each in inspect.signature(public).parameters if f"{each}: " not in public.__doc__] == []


@pytest.mark.slow
def test_help_is_light_and_only_training_needs_torch():
    script = """
import sys, lab
from kneekit.cli.main import main
main(["lab", "--help"], standalone_mode=False)
assert not {"torch", "numpy", "pandas", "matplotlib"} & set(sys.modules)
lab.compare, lab.plan, lab.fuse, lab.agree, lab.explore, lab.write_sources, lab.simulate
assert not {"torch", "matplotlib"} & set(sys.modules)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


def test_the_manual_explains_every_warning_and_its_example_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/how-to/lab.md").read_text(encoding="utf-8")
    explained = manual + (Path(__file__).parents[2] / "docs/reference/notices.md").read_text(encoding="utf-8")
    source = "".join(path.read_text(encoding="utf-8") for path in Path(lab.__file__).parent.rglob("*.py"))
    assert [name for name in re.findall(r"Code\.([A-Z_]+)", source) if f"`{Code[name]}`" not in explained] == []
    training = (Path(__file__).parents[2] / "docs/how-to/lab-train.md").read_text(encoding="utf-8")
    exec(training.partition("```python")[2].partition("```")[0], {})
    assert capsys.readouterr().out.startswith("torch.Size([3, 12, 2])")
