"""The manual's reference pages, and CONTRIBUTING.md, say what the code does."""

import inspect
import pkgutil
import re
import tomllib

import click
import pytest

import kneekit
from kneekit.cli.advice import ADVICE
from kneekit.models.augmentations.intensity import Intensity
from kneekit.models.registry import _BUILT_IN
from kneekit.recipe import built_in_recipes
from scripts import reference_pages
from tests.support import REPOSITORY


def text_of(page):
    return (REPOSITORY / "docs/reference" / page).read_text(encoding="utf-8")


def table_under(page, heading):
    """The second cell of each row between a heading and the next of its level, by the code in the first cell."""
    section = text_of(page).split(f"\n{heading}\n")[1].split(f"\n{heading.split()[0]} ")[0]
    return dict(re.findall(r"^\| \[?`([^`]+)`[^|]*\| ([^|]*) \|", section, re.MULTILINE))


def value_of(cell):
    return tomllib.loads(f"value = {cell.strip('`')}")["value"]


def test_every_recipe_key_is_listed_with_its_default():
    settings = kneekit.load_recipe().model_dump(mode="json", exclude={"name"})
    defaults = {f"{group}.{key}": value for group, keys in settings.items() for key, value in keys.items()}
    listed = {key: cell for key, cell in table_under("recipes.md", "## Keys").items() if "." in key}
    assert listed.keys() == defaults.keys()
    del listed["image.slots"], defaults["image.slots"]  # they have a table of their own
    assert {key: value_of(cell) for key, cell in listed.items()} == defaults


@pytest.mark.parametrize(("recipe", "column"), [("baseline", 3), ("windows", 4), ("best", 4)])
def test_the_slots_are_listed_under_their_contrasts(recipe, column):
    rows = [row.split("|") for row in text_of("recipes.md").splitlines() if row.startswith("| `")]
    for slot in kneekit.load_recipe(recipe).image.slots:
        (row,) = [row for row in rows if row[1].strip(" `") == slot.contrast]
        assert f"`{slot.name}`" in row[3 if "The same" in row[column] else column]


def test_the_recipes_heads_and_intensity_options_are_listed():
    assert sorted(table_under("recipes.md", "## The built-in recipes")) == built_in_recipes()
    heads = {name.removeprefix("head.") for name in _BUILT_IN if name.startswith("head.")}
    assert table_under("recipes.md", "## Heads").keys() == heads | {"model.head"}
    _, *options = inspect.signature(Intensity).parameters.values()
    listed = table_under("recipes.md", "## Refinements of training")
    assert {name: value_of(cell) for name, cell in listed.items()} == {each.name: each.default for each in options}


def test_a_notice_is_starred_if_it_degrades_its_study():
    rows = re.findall(r"^\| `([\w-]+)`( \*)? \|", text_of("notices.md"), re.MULTILINE)
    degrading = {code for code in kneekit.Code if kneekit.Status.of([kneekit.Notice(code, "")]) == "degraded"}
    assert {code for code, star in rows if star} == degrading


def test_the_api_page_lists_what_it_renders_and_all_of_it_exists():
    page, listed = text_of("api.md"), []
    for module, rows in re.findall(r"^\| In `(\S+)` .*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE):
        listed += [f"{module}.{name}" for name in re.findall(r"^\| `(\S+)`", rows, re.MULTILINE)]
    rendered = re.findall(r"^::: (\S+)(?:\n    options: \{members: \[(.*)\]\})?", page, re.MULTILINE)
    assert listed == [name for name, _ in rendered]
    for name, members in rendered:
        found = pkgutil.resolve_name(name)
        known = {*dir(found), *getattr(found, "__annotations__", ())}
        assert [member for member in re.findall(r"\w+", members) if member not in known] == [], name


@pytest.mark.parametrize("module", ["kneekit", "kneekit.reports", "kneekit.testing", "lab"])
def test_every_exported_name_is_on_the_api_page(module):
    page = text_of("api.md")
    names = set(pkgutil.resolve_name(module).__all__) - {"__version__"}
    assert [name for name in names if f"| `{name}` |" not in page] == []


def test_a_commands_help_becomes_markdown():
    @click.command(epilog="\b\nExample:\n  tool go \\\n      --fold 1")
    @click.option("--fold", metavar="K|all", default="0", show_default=True, help="A *.csv in <folder>, or `a*b`.")
    def go(fold):
        """Go on
        two lines."""

    assert reference_pages.section(click.Context(go, info_name="go")) == [
        "## go",
        "Go on two lines.",
        "```text\ngo [OPTIONS]\n```",
        "Example:\n\n```shell\ntool go \\\n    --fold 1\n```",
        "**Options**\n\n- `--fold K|all`: A \\*.csv in &lt;folder>, or `a*b`. (default: 0)",
    ]


@pytest.mark.parametrize(
    ("name", "stale", "fresh"),
    [
        ("commands.md", "# Commands\n", "\n## kneekit lab fuse\n"),
        ("notices.md", "| `gap` * | A gap. | Old. |\n", f"| `gap` * | A gap. | {ADVICE['gap']} |\n"),
    ],
    ids=["commands", "notices"],
)
def test_a_stale_page_is_found_and_refreshed(tmp_path, monkeypatch, name, stale, fresh):
    def run(*arguments):
        reference_pages.main(arguments, standalone_mode=False)

    monkeypatch.setattr(reference_pages, "FOLDER", tmp_path)
    (tmp_path / "notices.md").touch()
    run()
    (tmp_path / name).write_text(stale)
    with pytest.raises(click.ClickException, match=f"{name} no longer matches"):
        run("--check")
    run()
    run("--check")
    assert fresh in (tmp_path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "CHANGELOG.md", "docs/explanation/architecture.md"])
def test_the_files_that_a_page_names_exist(page):
    text = (REPOSITORY / page).read_text(encoding="utf-8")
    paths = re.findall(r"[`( ]((?:docs|fixtures|kneekit|scripts|tests)/[\w./-]*)", text)
    assert paths and [path for path in paths if not (REPOSITORY / path).exists()] == []
