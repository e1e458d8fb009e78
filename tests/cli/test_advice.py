import re

import click
import pytest

from kneekit.cli.advice import ADVICE, ADVISE_THEMSELVES, NOTHING
from kneekit.cli.console import report_notices
from kneekit.cli.main import main
from kneekit.notices import Code, Notice, Status
from kneekit.recipe import load_recipe


def summary(capsys, notices):
    report_notices(notices)
    return capsys.readouterr().err


def test_every_code_says_what_to_do():
    assert set(ADVICE) == set(Code), "give each code a line in kneekit/cli/advice.py"
    assert [code for code, advice in ADVICE.items() if not re.fullmatch(r"[A-Z].{20,170}\.", advice)] == []


def test_what_makes_a_study_less_than_ok_is_never_called_harmless():
    assert [code for code in Code if ADVICE[code] == NOTHING and Status.of([Notice(code, "")]) is not Status.OK] == []


def test_the_advice_names_only_commands_options_and_settings_that_exist():
    def flags(command):
        context = click.Context(command)
        names = command.list_commands(context) if isinstance(command, click.Group) else []
        inner = (flags(command.get_command(context, name)) for name in names)
        return {flag for parameter in command.params for flag in parameter.opts}.union(*inner)

    text, recipe, context = " ".join(ADVICE.values()), load_recipe("baseline"), click.Context(main)
    assert set(re.findall(r"--[\w-]+", text)) <= flags(main)
    for name, rest in re.findall(r"`kneekit (\w+)(.*?)`", text):
        assert set(re.findall(r"--[\w-]+", rest)) <= flags(main.get_command(context, name))
    for section, key in re.findall(r"\b(image|model|train|predict)\.(\w+)", text):
        assert hasattr(getattr(recipe, section), key)


def test_a_summary_gives_each_piece_of_advice_once_and_the_harmless_notices_last(capsys):
    notices = [
        *(Notice(Code.LOCALISER, "is a localiser", f"s{number}") for number in range(4)),
        *(Notice(Code.GAP, "has a gap", f"s{number}") for number in range(3)),
        *(Notice(Code.BAD_FILE, "is empty", f"f{number}") for number in range(2)),
        Notice(Code.INCOMPLETE, "lacks slices", "s9"),
        Notice(Code.PADDED, "is padded", "s9"),
    ]
    assert summary(capsys, notices).splitlines() == [
        "      3 gap: such as s0: has a gap",
        "      1 incomplete: s9: lacks slices",
        f"        What to do about these 2 kinds: {ADVICE[Code.GAP]}",
        "      2 bad-file",
        "          f0: is empty",
        "          f1: is empty",
        f"        What to do: {ADVICE[Code.BAD_FILE]}",
        "  For your information, with nothing to do:",
        "      4 localiser: such as s0: is a localiser",
        "      1 padded: s9: is padded",
    ]


def test_the_advice_of_every_code_reaches_the_summary_once(capsys):
    said = summary(capsys, [Notice(code, "happened") for code in Code] * 2)
    for code in set(Code) - ADVISE_THEMSELVES:
        assert ADVICE[code] == NOTHING or said.count(ADVICE[code]) == 1


@pytest.mark.parametrize("code", [Code.COARSE_PITCH, "of-a-later-release"])
def test_a_notice_that_advises_itself_or_is_unknown_is_shown_as_it_is(capsys, code):
    assert summary(capsys, [Notice(code, "do this")]) == f"      1 {code}: do this\n"
