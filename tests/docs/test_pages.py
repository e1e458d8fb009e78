"""What can be checked without running the manual: its flags, its links and its lists."""

import re
import shlex

import pytest

import kneekit
from tests.docs.pages import FENCE, PAGES, blocks, command_of, flags_of, steps, text_of
from tests.test_silent_failures import MISTAKES


def prose_of(text):
    return FENCE.sub("", text)


@pytest.mark.parametrize("page", PAGES)
def test_documented_commands_and_flags_exist(page):
    lines = [step.text for step in steps(page) if step.kind == "sh"]
    lines += re.findall(r"`(kneekit [a-z][^`]*)`", prose_of(text_of(page)))
    for line in lines:
        if line.startswith("kneekit "):
            command, words = command_of(shlex.split(line))
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags_of(command), line


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(text_of(page))):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(path.read_text(encoding="utf-8")), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target


def test_the_front_page_lists_every_page():
    listed = re.findall(r"\([\w-]+/([\w-]+\.md)\)", text_of("index.md"))
    assert set(listed) == PAGES.keys() - {"README.md", "index.md"}


def test_the_example_recipe_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("recipes.md", "toml")[0])
    assert kneekit.load_recipe(tmp_path / "mine.toml").image.size == 384


def test_every_notice_is_explained():
    cells = re.findall(r"^\| (`[^|]*)\|", text_of("notices.md"), re.MULTILINE)
    listed = set(re.findall(r"`([\w-]+)`", " ".join(cells)))
    elsewhere = set(re.findall(r"`([\w-]+)`", "".join(map(text_of, ("report-reader.md", "llm.md", "lab.md")))))
    assert listed <= set(kneekit.Code) <= listed | elsewhere


def test_every_silent_failure_is_listed_with_its_test():
    assert re.findall(r"`test_(\w+)`", text_of("silent-failures.md")) == list(MISTAKES)
