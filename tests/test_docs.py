"""The manual is run: its walk-throughs on a small corpus with shrunken recipes, and the rest as far as its flags."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pandas as pd
import pytest
from pydicom import dcmread

import kneekit
from kneekit import recipe
from kneekit.cli.main import main
from tests.series import write_series
from tests.support import MICRO, REPOSITORY, rows_of
from tests.test_silent_failures import MISTAKES

PAGES = {page.name: page for page in (REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md")))}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("kneekit ")]


@pytest.fixture
def workspace(corpus, tmp_path, monkeypatch):
    small = recipe.parse_overrides([*MICRO, "model.encoder=small_cnn", "model.pretrained=false", "train.epochs=1"])
    read = recipe._read

    def shrunken(source):
        values = read(source)
        for key, value in small.items():
            recipe._assign(values, key, value, "")
        return values

    monkeypatch.setattr(recipe, "_read", shrunken)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(corpus)
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "competition.md"])
def test_the_walk_through_ends_in_a_submission(workspace, cli, page):
    for command in commands(page):
        cli(*command)
    assert len(rows_of("submission.csv")) == 5
    exec(blocks("dicom.md", "python")[0])


def test_the_hospital_walk_through_ends_in_predictions(workspace, corpus, package_dir, cli):
    reports = pd.read_csv(corpus / "train.csv").head(10)
    for uid in reports.StudyInstanceUID:
        write_series(workspace / "dicom" / uid[-12:], StudyInstanceUID=uid, AccessionNumber=uid[-8:])
    numbers = reports.StudyInstanceUID.str[-8:]
    pd.DataFrame({"Accession": numbers, "Text": reports.Report}).to_excel("reports.xlsx", index=False)
    shutil.copytree(package_dir, "their-package")
    for command in commands("hospital.md"):
        cli(*command)
    assert sorted(kneekit.read_labels("predictions.csv").uids) == sorted(reports.StudyInstanceUID)


@pytest.mark.slow
def test_the_tutorial_ends_in_a_report_and_a_second_days_results(workspace, corpus, cli):
    shutil.copytree(corpus / "train_series", "pacs")
    reports = pd.read_csv(corpus / "reports.csv", dtype=str).set_axis(["Accession", "Text"], axis=1)
    reports.to_excel("reports.xlsx", index=False)
    truth = pd.read_csv(corpus / "truth.csv", index_col=0)
    numbers = {study.name: dcmread(next(study.rglob("*.dcm"))).AccessionNumber for study in Path("pacs").iterdir()}
    truth.loc[list(numbers)].rename(numbers).rename_axis("Accession").to_excel("annotations.xlsx")
    *first_day, update, results = commands("tutorial.md")
    for command in first_day:
        cli(*command)
    assert rows_of("figures/flow.csv")[-1] == {"step": "Evaluated", "studies": "6"}
    assert "Methods" in Path("report.html").read_text()

    before = rows_of("predictions.csv")
    shutil.copytree(corpus / "test_series", "pacs/second day")
    assert "5 new rows" in cli(*update).stderr and rows_of("predictions.csv")[:30] == before
    cli(*results)
    assert pd.read_excel("results.xlsx")["Accession number"].nunique() == 35


@pytest.mark.parametrize("page", PAGES)
def test_documented_flags_exist_and_links_lead_somewhere(page):
    for words in commands(page):
        command = main
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert path.exists() and (
            not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
        )


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("recipes.md", "toml")[0])
    assert kneekit.load_recipe(tmp_path / "mine.toml").image.size == 384


def test_the_tables_of_notices_guards_and_pages_are_complete():
    def first_column(page):
        cells = re.findall(r"^\| (`[^|]*)\|", PAGES[page].read_text(), re.MULTILINE)
        return set(re.findall(r"`([\w-]+)`", " ".join(cells)))

    other_pages = "".join(page.read_text() for name, page in PAGES.items() if name != "notices.md")
    elsewhere = set(re.findall(r"`([\w-]+)`", other_pages))
    assert first_column("notices.md") <= set(kneekit.Code) <= first_column("notices.md") | elsewhere
    assert re.findall(r"`test_(\w+)`", PAGES["silent-failures.md"].read_text()) == list(MISTAKES)
    listed = re.findall(r"\([\w-]+/([\w-]+\.md)\)", PAGES["index.md"].read_text())
    assert set(listed) == PAGES.keys() - {"README.md", "index.md"}
