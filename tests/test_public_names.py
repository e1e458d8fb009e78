"""Documented functions explain themselves, and a class's name finds one class."""

import inspect
import re
from collections import Counter

import pytest

import kneekit
import kneekit.reports
import kneekit.testing
from tests.support import REPOSITORY

FUNCTIONS = {
    f"{module.__name__}.{name}": value
    for module in (kneekit, kneekit.reports, kneekit.testing)
    for name in module.__all__
    if inspect.isfunction(value := inspect.unwrap(getattr(module, name)))
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_each_argument_and_has_an_example(name):
    text = inspect.getdoc(FUNCTIONS[name])
    arguments = text.partition("Args:")[2].partition("Example:")[0]
    assert [
        parameter for parameter in inspect.signature(FUNCTIONS[name]).parameters if parameter not in arguments
    ] == []
    assert "Example:" in text


def test_no_two_classes_share_a_name():
    sources = [file.read_text() for top in ("kneekit", "lab") for file in (REPOSITORY / top).rglob("*.py")]
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
